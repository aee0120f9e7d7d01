"""The ways in which users of pymavlink and MAVSDK write a link's address."""

import re
from dataclasses import dataclass
from typing import Literal

from hilkit.errors import InputError

LOOPBACK = "127.0.0.1"
DEFAULT_BAUD = 57600
MAX_BAUD = 20_000_000

Kind = Literal["udpin", "udpout", "tcpin", "tcpout", "serial", "pty"]
_KINDS: dict[str, Kind] = {
    "udpin": "udpin",
    "udpout": "udpout",
    "udpbcast": "udpout",
    "tcpin": "tcpin",
    "tcpout": "tcpout",
}
_NETWORK = re.compile(
    r"(?:(?P<scheme>udp|udpin|udpout|udpbcast|tcp|tcpin|tcpout):(?P<slashes>//)?)?"
    r"(?:(?P<host>\[[0-9a-f:.]+\]|[\w.-]*):)?(?P<port>[0-9]{1,9})/?",
    re.IGNORECASE,
)
_SERIAL = re.compile(
    r"(?:serial(?P<flow>_flowcontrol)?:(?://)?)?(?P<device>(?:\.{0,2}/|COM[0-9]).*?)(?:[:,](?P<baud>[0-9]{3,9}))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Address:
    kind: Kind
    host: str = ""  # or a serial device
    port: int = 0
    baud: int = DEFAULT_BAUD
    flow_control: bool = False
    broadcast: bool = False

    def __str__(self) -> str:
        if self.kind in ("serial", "pty"):
            return self.host
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.kind}:{host}:{self.port}"


def parse_url(
    url: str, baud: int | None = None, *, serving: bool = False, default_baud: int = DEFAULT_BAUD
) -> Address:
    """A missing host is this machine alone. If `serving`, a plain `tcp:` or `udp:` always listens."""
    url = url.strip()
    if serving and url.lower() == "pty":
        return Address("pty")
    if serial := _SERIAL.fullmatch(url):
        written = int(serial["baud"]) if serial["baud"] else None
        if written and baud and written != baud:
            raise InputError(f"{url} says {written} baud but --baud says {baud}")
        baud = written or baud or default_baud
        if baud > MAX_BAUD:
            raise InputError(f"{baud} baud is more than a serial port carries ({MAX_BAUD})")
        return Address("serial", serial["device"], baud=baud, flow_control=bool(serial["flow"]))

    network = _NETWORK.fullmatch(url)
    if network is None or (network["scheme"] is None and network["host"] is None):
        raise InputError(
            f"{url!r} is not a link; write udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT, "
            "tcpin:HOST:PORT or a serial device such as /dev/ttyACM0"
        )
    scheme, host = (network["scheme"] or "udp").lower(), (network["host"] or "").strip("[]")
    if scheme == "udp":  # pymavlink's always listens; MAVSDK's sends if it names a host
        sends = network["slashes"] and host not in ("", "0.0.0.0") and not serving
        scheme = "udpout" if sends else "udpin"
    elif scheme == "tcp":
        scheme = "tcpin" if serving else "tcpout"
    kind, port = _KINDS[scheme], int(network["port"])
    lowest = 0 if kind.endswith("in") else 1  # listening on port 0 takes any free one
    if not lowest <= port <= 65535:
        raise InputError(f"the port of {url} must be from 1 to 65535")
    return Address(kind, host or LOOPBACK, port, broadcast=scheme == "udpbcast")
