"""What training minimises. Vectors are rows, and of unit length unless said otherwise."""

import torch
from torch import Tensor
from torch.nn import functional

from facebits_trainer.sampling import FACES_TOGETHER

MARGIN = 0.2  # FaceNet's, in squared distance


def triplet(anchors: Tensor, others: Tensor, people: Tensor) -> Tensor:
    """Equation 2 of Hmani et al., over the triplets that mining finds in a batch.

    For each pair of one person's faces, the negatives are all the strangers who break the margin.
    `others` is the same faces as `anchors`, perhaps in another form.
    """
    squares = 2 - 2 * anchors @ others.T
    mates = people[:, None] == people
    # Only neighbours in the batch, so that a person who fills it costs no more than many would.
    near = mates.triu(1).tril(FACES_TOGETHER - 1)
    anchor, positive = (near | near.T).nonzero(as_tuple=True)
    rows = squares.index_select(0, anchor)
    excess = (rows.gather(1, positive[:, None]) - rows + MARGIN).relu() * ~mates[anchor]
    negatives = excess.count_nonzero(dim=1)
    return (excess.sum(dim=1) / negatives.clamp(min=1)).sum() / max(len(anchor), 1)


def reconstruction(decoded: Tensor, vectors: Tensor) -> Tensor:
    return (decoded - vectors).square().sum(dim=1).mean()


def distance_preservation(signs: Tensor, vectors: Tensor) -> Tensor:
    """How far each pair's share of differing bits is from its angle over pi; signs are ±1."""
    wanted = torch.asin((vectors @ vectors.T).clamp(-1, 1)) * (2 / torch.pi)
    return functional.mse_loss(signs @ signs.T / signs.shape[1], wanted)


def orthogonality(rows: Tensor) -> Tensor:
    """0 for orthogonal rows or, where they outnumber the columns, for a tight frame."""
    unit = functional.normalize(rows)
    # The mean over rows of their squared cosines with all rows, by the smaller Gram matrix.
    overlap = (unit.T @ unit).square().sum() / len(unit)
    return overlap / max(len(unit) / unit.shape[1], 1) - 1
