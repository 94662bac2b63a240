"""The way in to a server's galleries."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

from facebits_client.channels import Security, StrPath
from facebits_client.connection import Connection, request_id
from facebits_client.gallery import RemoteGallery, reference
from facebits_client.jobs import JobStatus, RemoteJob
from facebits_core.errors import InputError
from facebits_core.inputs import as_whole
from facebits_core.keys import Key, KeyLabel, key_and_label
from facebits_proto import pb
from facebits_proto.arguments import write_label


@runtime_checkable
class EmbedderLike(Protocol):
    """An `Embedder`, which the client does not import."""

    def to_bytes(self) -> bytes: ...


@dataclass(frozen=True, slots=True)
class Usage:
    """What the token's tenant takes up, and its quotas. A quota of None is no limit."""

    scope: str  # the token's
    faces: int = 0
    galleries: int = 0
    disk_bytes: int = 0
    max_faces: int | None = None
    max_galleries: int | None = None
    max_disk_bytes: int | None = None
    max_calls_a_second: float | None = None


class Client:
    """A server at "HOST:PORT". The first call connects. Threads may share a client.

    Calls are encrypted unless the address is loopback or `tls` is False, and whenever a file is
    given: `ca`, who signed the server's certificate, or for mutual TLS `cert` and `cert_key`.
    A call is tried again for `retry_seconds` while the server is busy or restarting, and fails
    after `timeout` seconds in all. A job has no time limit.
    """

    def __init__(
        self,
        address: str,
        *,
        token: str | None = None,
        tls: bool | None = None,
        ca: StrPath | None = None,
        cert: StrPath | None = None,
        cert_key: StrPath | None = None,
        timeout: float | None = None,
        retry_seconds: float = 30,
    ) -> None:
        security = Security(tls, ca, cert, cert_key)
        self._connection = Connection(address, token, security, timeout, retry_seconds)
        self.address, self._stub = str(self._connection.address), self._connection.stub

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
            request_id=request_id(),
        )
        self._connection.ask(self._stub.CreateGallery, request)
        return RemoteGallery(self._connection, name, sent)

    def delete_gallery(self, name: str) -> None:
        """Erase it, with its jobs."""
        request = pb.DeleteGalleryRequest(gallery=reference(name, None), request_id=request_id())
        self._connection.ask(self._stub.DeleteGallery, request)

    def galleries(self) -> list[str]:
        pages = self._pages(self._stub.ListGalleries, pb.ListGalleriesRequest())
        return [name for page in pages for name in page.names]

    def usage(self) -> Usage:
        answer = self._connection.ask(self._stub.GetUsage, pb.GetUsageRequest())
        return Usage(**{field.name: value for field, value in answer.ListFields()})

    def job(self, id: str) -> RemoteJob[Any]:
        job: RemoteJob[Any] = RemoteJob(self._connection, id)
        job.status()  # an unknown id fails here
        return job

    def jobs(self) -> list[JobStatus]:
        """The oldest first."""
        pages = self._pages(self._stub.ListJobs, pb.ListJobsRequest())
        return [JobStatus.read(job) for page in pages for job in page.jobs]

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client of {self._connection.address}>"

    def _pages(self, method: Any, request: Any) -> Iterator[Any]:
        while True:
            yield (page := self._connection.ask(method, request))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token
