"""What each ingredient of the default embedder is worth, as the ablation of docs/accuracy.md.

    python benchmarks/ablation.py CFP.npz [--bits 256] [--folds 3]

The file holds the `ids`, `subjects` and SFace `embeddings` of the default's training set. Each
variant learns from two thirds of the people, and is measured on all pairs of the others' faces.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import click
import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor, nn
from torch.nn.functional import normalize

from facebits_core.arrays import Embeddings
from facebits_embedder.fitting import fit_frame
from facebits_embedder.frame import Frame, unit_rows
from facebits_embedder.schedule import BLOCK
from facebits_trainer import default_embedder, losses
from facebits_trainer.auto_encoder import AutoEncoder
from facebits_trainer.evaluation.metrics import fnmr_at_fmr
from facebits_trainer.labelled import Labelled

FMRS = (5e-5, 1e-4, 2e-4)  # FNMR is the mean over these
STEPS = 250
PEOPLE_A_BATCH, PHOTOS_EACH = 32, 4
DISTANCE_WEIGHT, ORTHOGONALITY_WEIGHT, TRIPLET_WEIGHT = 100.0, 1.0, 1.0

Coded = tuple[Embeddings, Embeddings, Embeddings]  # projected, bits as ±1, reconstructed
Coder = Callable[[Embeddings], Coded]


class Linear(nn.Module):
    """The paper's auto-encoder, starting from the frame's own vectors."""

    rate = 2e-2

    def __init__(self, frame: Frame) -> None:
        super().__init__()
        self.layers = AutoEncoder(BLOCK, frame.bits)
        rows = np.concatenate(hadamard(BLOCK) * np.sign(frame.scales[0, :, None]))
        self.layers.encoder.weight.data = torch.tensor(rows, dtype=torch.float32)
        self.layers.decoder.weight.data = self.layers.encoder.weight.data.T.clone()
        self.layers.decoder.bias.data.zero_()

    def rows(self) -> Tensor:
        return self.layers.encoder.weight

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        bits, decoded = self.layers(points)
        return 2 * bits - 1, decoded


class Unrolled(nn.Module):
    """The frame's bit-choosing steps as the layers of an encoder, with every weight free."""

    rate = 3e-3

    def __init__(self, frame: Frame) -> None:
        super().__init__()
        self.bases = nn.Parameter(torch.tensor(hadamard(BLOCK) * frame.scales[0, :, None]).float())
        self.log_steps = nn.Parameter(torch.tensor(frame.steps).log())

    def rows(self) -> Tensor:
        return self.bases.flatten(0, 1)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        soft, decoded = [torch.zeros_like(points)] * len(self.bases), torch.zeros_like(points)
        for step, (aim, sharpness, hold) in enumerate(self.log_steps.exp()):
            basis = step % len(soft)
            pull = (aim * points - decoded) @ self.bases[basis].T
            after = (sharpness * pull + hold * soft[basis]).clamp(-1, 1)
            decoded = decoded + (after - soft[basis]) @ self.bases[basis]
            soft[basis] = after
        bits = torch.cat(soft, dim=1)
        signs = bits + (bits.sign() - bits).detach()
        return signs, normalize(signs @ self.rows())


def train(model: Linear | Unrolled, points: Tensor, people: Tensor, terms: str) -> None:
    """`terms` names what joins the reconstruction loss."""
    optimiser = torch.optim.Adam(model.parameters(), model.rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    mixing = torch.linalg.cholesky(points.T.cov()).T
    rows_of = [(people == person).nonzero()[:, 0] for person in people.unique()]
    for _ in range(STEPS):
        chosen = (rows_of[person] for person in torch.randperm(len(rows_of))[:PEOPLE_A_BATCH])
        rows = torch.cat([own[torch.randperm(len(own))[:PHOTOS_EACH]] for own in chosen])
        batch = points[rows]
        if "synthetic" in terms:  # second photos of made-up people
            shared = torch.randn(len(rows) // 2, BLOCK).repeat(2, 1)
            batch = torch.cat([batch, normalize((shared + torch.randn_like(shared)) @ mixing)])
        signs, decoded = model(batch)
        loss = losses.reconstruction(decoded, batch)
        if "distance" in terms:
            loss = loss + DISTANCE_WEIGHT * losses.distance_preservation(signs, batch)
        if "orthogonality" in terms:
            loss = loss + ORTHOGONALITY_WEIGHT * losses.orthogonality(model.rows())
        if "triplet" in terms:
            real = slice(len(rows))
            loss = loss + TRIPLET_WEIGHT * losses.triplet(batch[real], decoded[real], people[rows])
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        schedule.step()


def of_frame(frame: Frame) -> Coder:
    def code(embeddings: Embeddings) -> Coded:
        codes = frame.encode(embeddings)
        signs = np.unpackbits(codes, axis=1) * np.float32(2) - 1
        return frame.project(embeddings), signs, frame.reconstruct(codes)

    return code


def of_model(frame: Frame, model: nn.Module) -> Coder:
    @torch.no_grad()
    def code(embeddings: Embeddings) -> Coded:
        points = frame.project(embeddings)
        signs, decoded = model(torch.tensor(points))
        return points, signs.numpy(), decoded.numpy()

    return code


def variants(faces: Labelled, bits: int, seed: int) -> Iterator[tuple[str, Coder]]:
    space, signs = default_embedder.draw(faces, seed)
    frame = Frame.over(space, bits, signs)
    fitted = fit_frame(faces.embeddings, bits, seed)
    points = torch.tensor(frame.project(faces.embeddings))
    people = torch.tensor(np.unique(faces.subjects, return_inverse=True)[1])

    def trained(model: Linear | Unrolled, terms: str) -> Coder:
        torch.manual_seed(seed)
        train(model, points, people, terms)
        return of_model(frame, model)

    yield "Floats", lambda embeddings: (unit_rows(embeddings),) * 3
    yield "Floats, centred", lambda embeddings: (fitted.project(embeddings),) * 3
    yield "Floats, in the default's space", lambda embeddings: (frame.project(embeddings),) * 3
    yield "Plain signs", of_model(frame, Linear(frame))
    every = "distance, synthetic, orthogonality"
    for terms in ("reconstruction", "distance", "distance, synthetic", every, f"{every}, triplet"):
        yield f"Auto-encoder: {terms}", trained(Linear(frame), terms)
    yield "Chosen bits, without labels (`fit`)", of_frame(fitted)
    yield "Chosen bits (the default)", of_frame(frame)
    for terms in ("reconstruction", every):
        yield f"Chosen bits, trained: {terms}", trained(Unrolled(frame), terms)


def measure(coder: Coder, faces: Labelled) -> list[float]:
    """FNMR in percent, by Hamming distance and re-scored."""
    points, signs, decoded = coder(faces.embeddings)
    mates = faces.subjects[:, None] == faces.subjects
    mated, non_mated = np.triu(mates, 1), np.triu(~mates)
    return [
        100 * float(np.mean([fnmr_at_fmr(scores[mated], scores[non_mated], fmr) for fmr in FMRS]))
        for scores in (signs @ signs.T, points @ decoded.T)
    ]


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("--bits", "lengths", type=int, multiple=True, default=(256, 1024))
@click.option("--folds", type=int, default=3)
def main(source: Path, lengths: tuple[int, ...], folds: int) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    faces = default_embedder.read(source)
    people = np.unique(faces.subjects, return_inverse=True)[1]
    results: dict[str, dict[int, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for bits, fold in product(lengths, range(folds)):
        thirds = np.random.default_rng(fold // 3).permutation(people.max() + 1) % 3
        held = thirds[people] == fold % 3
        for name, coder in variants(faces.take(~held), bits, fold):
            results[name][bits].append(measure(coder, faces.take(held)))
    print("| FNMR %, by Hamming / re-scored |", " | ".join(f"{n} bits" for n in lengths), "|")
    print("|---" * (1 + len(lengths)) + "|")
    for name, by_length in results.items():
        cell = "{1:.1f}" if name.startswith("Floats") else "{0:.1f} / {1:.1f}"
        cells = (cell.format(*np.mean(rows, axis=0)) for rows in by_length.values())
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
