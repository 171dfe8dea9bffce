"""The URL of a source or an output."""

import socket
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote

from torquewatch.config.checks import suggest
from torquewatch.errors import InputError


@dataclass(frozen=True)
class Address:
    """SCHEME://AUTHORITY/PATH?OPTIONS."""

    url: str
    scheme: str
    authority: str
    path: str
    options: dict[str, str]

    @classmethod
    def parse(cls, url: str, schemes: Collection[str]) -> "Address":
        scheme, found, rest = url.partition("://")
        if not found or scheme not in schemes:
            remedy = suggest(f"{scheme}://", [f"{name}://" for name in schemes])
            raise InputError(url, "it does not start with a known scheme", remedy)
        where, _, query = rest.partition("?")
        authority, _, path = where.partition("/")
        options = dict(parse_qsl(query, keep_blank_values=True))
        return cls(url, scheme, authority, unquote(path), options)

    def allow(self, *names: str) -> None:
        for name in self.options:
            if name not in names:
                remedy = suggest(name, names) if names else "Remove it"
                raise InputError(self.url, f"it has no option {name!r}", remedy)

    def integer(self, name: str, default: int | None, low: int, high: int) -> int:
        return self.checked_integer(name, self.options.get(name, default), low, high)

    def checked_integer(self, name: str, text: object, low: int, high: int) -> int:
        try:
            if low <= (number := int(str(text), 0)) <= high:
                return number
        except ValueError:
            pass
        cause = f"it has no {name}" if text in (None, "") else f"its {name} is {text!r}"
        raise InputError(self.url, cause, f"Give a whole number from {low} to {high}")

    def host_and_port(self, default_port: int | None = None) -> tuple[str, int]:
        host, colon, port = self.authority.rpartition(":")
        if not colon or port.endswith("]"):
            host, port = self.authority, ""
        if not host:
            raise InputError(self.url, "it has no host", f"Write {self.scheme}://HOST:PORT")
        return host.strip("[]"), self.checked_integer("port", port or default_port, 1, 65535)

    def udp_socket(self) -> tuple[socket.socket, Any]:
        """Return a socket that never blocks, and this address resolved for it."""
        try:
            found = socket.getaddrinfo(*self.host_and_port(), type=socket.SOCK_DGRAM)
        except (socket.gaierror, UnicodeError) as error:
            raise InputError(self.url, f"its host is unknown ({error})", "Check it") from error
        # A name such as localhost has both kinds of address, and most peers listen on IPv4.
        family, kind, _, _, resolved = min(found, key=lambda one: one[0] != socket.AF_INET)
        return socket.socket(family, kind | socket.SOCK_NONBLOCK), resolved
