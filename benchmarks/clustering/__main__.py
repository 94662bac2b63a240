from pathlib import Path

import click
import numpy as np

from benchmarks.clustering import accuracy, corpus, scale
from facebits_core import limits

_GRAPHS = ("IVF4096,PQ64x4fs,RFlat@16,64,256",)


@click.group()
def main():
    """Clustering beside its peers."""


@main.command("accuracy")
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--peers/--no-peers", default=True)
def on_real_faces(files, peers):
    """Each FILE is an .npz of SFace's or dlib's embeddings, with subjects."""
    for file in files:
        accuracy.run(file, peers)


@main.command("scale")
@click.option("--faces", default=1_000_000)
@click.option("--photos", type=int, help="Of each person.  [default: by Zipf's law]")
@click.option("--seed", default=7)
@click.option("--threads", default=limits.THREADS)
@click.option("--graph", "graphs", multiple=True, default=_GRAPHS, help="FACTORY@EFFORT,...")
@click.option("--peers/--no-peers", default=True)
@click.option("--all-ways", is_flag=True, help="Also the other options, and the graph's recall.")
def at_scale(faces, photos, seed, threads, graphs, peers, all_ways):
    """Time and F on synthetic faces."""
    evenly = photos and np.random.default_rng(seed).permutation(faces) // photos
    truth = evenly if photos else corpus.owners(faces, seed)
    scale.run(truth, seed, threads, graphs if peers else (), all_ways)


if __name__ == "__main__":
    main()
