"""Where a server listens."""

import ipaddress
import re
from typing import NamedTuple, Self

from facebits_core.errors import InputError

_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+)):([0-9]{1,5})", re.IGNORECASE)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _HOST_AND_PORT.fullmatch(text) if isinstance(text, str) else None
        if not match or int(match[3]) > 65535:
            raise InputError(f"{text!r} is no address. Give HOST:PORT, such as 127.0.0.1:50051.")
        return cls((match[1] or match[2]).lower(), int(match[3]))

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        """None for any name but localhost, since a name can come to mean another machine."""
        try:
            return ipaddress.ip_address("127.0.0.1" if self.host == "localhost" else self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        return self.ip is not None and self.ip.is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
