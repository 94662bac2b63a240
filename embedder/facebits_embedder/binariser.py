"""What every kind of encoder and decoder offers."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self

from numpy.typing import NDArray

from facebits_core.arrays import Codes, Embeddings


class Binariser(Protocol):
    """It is handed checked arrays of its own width.

    A re-scored score is the dot product of a probe's `project` and a stored code's `reconstruct`.
    """

    kind: ClassVar[str]
    bits: int
    dimensions: int

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray[Any]]) -> Self: ...

    def tensors(self) -> dict[str, NDArray[Any]]: ...

    def encode(self, embeddings: Embeddings) -> Codes: ...

    def decode(self, codes: Codes) -> Embeddings:
        """Unit embeddings, as the face model might have made them."""

    def project(self, embeddings: Embeddings) -> Embeddings:
        """Unit rows in the space where faces are compared: centred, and of its own width."""

    def reconstruct(self, codes: Codes) -> Embeddings:
        """What `project` gave for the faces behind these codes, approximately."""
