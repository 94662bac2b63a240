"""Each face's nearest faces."""

from facebits_core.arrays import Codes, Distances, Rows
from facebits_indexer.scan import nearest_among


def neighbour_graph(codes: Codes, k: int, threads: int) -> tuple[Rows, Distances]:
    """[len(codes), min(k, len(codes))], nearest first. A code may be among its own."""
    return nearest_among(codes, codes, k, threads)
