"""Starting and stopping a server."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from facebits_core import limits
from facebits_core.errors import InputError, StorageError, UnavailableError
from facebits_indexer.gallery import is_gallery
from facebits_proto import gallery_pb2 as pb
from facebits_proto.addresses import Address
from facebits_proto.gallery_pb2_grpc import add_GalleryServiceServicer_to_server
from facebits_server.galleries import Galleries
from facebits_server.refusals import Refusals
from facebits_server.service import GalleryService

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["GalleryService"].full_name
DRAIN_SECONDS = 30
_CALLS_AT_ONCE = 32  # more wait their turn


class Server:
    """Serves the galleries in `root` from the moment it is made until `stop`."""

    def __init__(
        self,
        root: Path,
        listen: str,
        *,
        behind_proxy: bool = False,
        models: Path | None = None,
        threads: int | None = None,
    ) -> None:
        wanted = listening_address(listen, behind_proxy)
        self.galleries = Galleries(root.resolve(), models, threads)
        self._workers = ThreadPoolExecutor(_CALLS_AT_ONCE, "facebits-call")
        self._grpc = grpc.server(
            self._workers,
            interceptors=[Refusals(self.galleries.root)],
            options=[
                ("grpc.so_reuseport", 0),  # or a second server would silently share the port
                ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
            ],
        )
        try:
            self.address = str(wanted._replace(port=self._grpc.add_insecure_port(str(wanted))))
        except RuntimeError:
            raise UnavailableError(
                f"Cannot listen on {wanted}: the port is in use or reserved, or the address is not "
                "this machine's. Choose another with --listen."
            ) from None
        _prepare_root(root)

        self._health = health.HealthServicer()
        self._health.set(SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._grpc)
        add_GalleryServiceServicer_to_server(GalleryService(self.galleries), self._grpc)
        services = [SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(services, self._grpc)
        self._grpc.start()

    def stop(self) -> None:
        """Turn new calls away, and let those under way finish."""
        self._health.enter_graceful_shutdown()
        self._grpc.stop(DRAIN_SECONDS).wait()
        self._workers.shutdown()
        self.galleries.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def listening_address(listen: str, behind_proxy: bool) -> Address:
    """Always one IP address: given a name, gRPC is content to bind any one of those behind it."""
    address = Address.parse(listen)
    if address.ip is None:
        raise InputError(f"Cannot listen on {listen}: give an IP address, or localhost.")
    if not (address.is_loopback or behind_proxy):
        raise InputError(
            f"Refusing to listen on {listen}: the server has no TLS and no log-in, so whoever "
            "reaches it could read and erase every gallery. Listen on 127.0.0.1, or pass "
            "--behind-proxy if only a proxy that provides both can reach that address."
        )
    return address._replace(host=str(address.ip))


def _prepare_root(root: Path) -> None:
    if is_gallery(root):
        raise InputError(f"{root} is a gallery. Serve the folder that holds it.")
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"{root} cannot be a folder of galleries: {error.strerror}.") from None
