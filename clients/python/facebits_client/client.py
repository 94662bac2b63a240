"""The way in to a server's galleries."""

from typing import Protocol, Self, runtime_checkable

from facebits_client.connection import Connection
from facebits_client.gallery import RemoteGallery, reference
from facebits_core.errors import InputError
from facebits_core.inputs import as_whole
from facebits_core.keys import Key, KeyLabel, key_and_label
from facebits_proto import gallery_pb2 as pb
from facebits_proto.arguments import write_label


@runtime_checkable
class EmbedderLike(Protocol):
    """An `Embedder`, which the client does not import."""

    def to_bytes(self) -> bytes: ...


class Client:
    """A server at "HOST:PORT". The first call connects. Threads may share a client."""

    def __init__(self, address: str) -> None:
        self._connection = Connection(address)

    def gallery(self, name: str, key: Key | None = None) -> RemoteGallery:
        gallery = RemoteGallery(self._connection, name, key)
        len(gallery)  # an unknown name or a wrong key fails here, as in Gallery.open
        return gallery

    def create_gallery(
        self,
        name: str,
        embedder: EmbedderLike | None = None,
        key: Key | KeyLabel | None = None,
        *,
        bits: int | None = None,
    ) -> RemoteGallery:
        """As `Gallery.create`. Give a key's `label`, and the server never sees the key itself."""
        if isinstance(embedder, int) or not isinstance(embedder, EmbedderLike | None):
            raise InputError(f"embedder must be an Embedder, not {type(embedder).__name__}.")
        sent, label = key_and_label(key)
        request = pb.CreateGalleryRequest(
            gallery=reference(name, sent),
            embedder=None if embedder is None else embedder.to_bytes(),
            key_label=None if label is None else write_label(label),
            bits=None if bits is None else min(as_whole(bits, "bits", 8), 2**32 - 1),
        )
        with self._connection.calling() as stub:
            stub.CreateGallery(request)
        return RemoteGallery(self._connection, name, sent)

    def galleries(self) -> list[str]:
        with self._connection.calling() as stub:
            return stub.ListGalleries(pb.ListGalleriesRequest()).names[:]

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client of {self._connection.address}>"
