"""A MAVLink link: frames over a transport, with signing, a raw record and a forward to a ground station."""

from collections.abc import Callable
from typing import Any

from hilkit.mavlink.codec import Encoder, Frame, Parser
from hilkit.mavlink.signing import Signer
from hilkit.mavlink.tlog import TlogWriter
from hilkit.mavlink.transports import MAX_PEERS, Transport, wait_for

# A simulator's traffic would swamp a ground station and the record, and SETUP_SIGNING holds a secret key.
_PRIVATE = frozenset({"HIL_SENSOR", "HIL_GPS", "HIL_ACTUATOR_CONTROLS"})
_UNRECORDED = _PRIVATE | {"SETUP_SIGNING"}


class _Framer:
    """A transport's frames. Each origin has its own parser, so that peers' bytes never mix."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.bytes_heard = 0
        self._parsers: dict[object, Parser] = {}

    def read(self) -> list[Frame]:
        frames = []
        for origin, content in self.transport.read():
            self.bytes_heard += len(content)
            if origin not in self._parsers:
                if len(self._parsers) > 4 * MAX_PEERS:
                    del self._parsers[next(iter(self._parsers))]
                self._parsers[origin] = Parser(origin)
            frames += self._parsers[origin].feed(content)
        return frames


class Link:
    """Owns its transports and record. One thread at a time may use it."""

    def __init__(
        self,
        transport: Transport,
        system: int,
        component: int,
        *,
        key: bytes | None = None,
        forward: Transport | None = None,
    ) -> None:
        self.transport = transport
        self.tlog: TlogWriter | None = None
        self.peer: object = None  # once set, hilkit's own frames go to this origin alone
        self.tap: Callable[[list[Frame]], None] | None = None  # a second reader of the same link
        self.frames_heard = self.frames_refused = 0
        self._signer = None if key is None else Signer(key)
        self.encoder = Encoder(system, component, self._signer)
        self._framer = _Framer(transport)
        self._station = None if forward is None else _Framer(forward)
        self._transports = [transport] if forward is None else [transport, forward]

    def wait(self, timeout: float) -> None:
        wait_for(self._transports, timeout)

    def receive(self) -> list[Frame]:
        """All frames that have arrived, oldest first."""
        frames = self._framer.read()
        if self._signer is not None:
            count = len(frames)
            frames = [frame for frame in frames if frame.signed and self._signer.accepts(frame.raw)]
            self.frames_refused += count - len(frames)
        self.frames_heard += len(frames)
        if self.tlog is not None:
            for frame in frames:
                self._record(frame.name, frame.raw)
        if self.tap is not None:
            self.tap(frames)
        if self._station is not None:
            self._relay(frames, self._station)
        return frames

    def _relay(self, frames: list[Frame], station: _Framer) -> None:
        """Frames pass unchanged both ways, so hilkit's signature never vouches for another sender."""
        for frame in frames:
            if frame.name not in _PRIVATE:
                station.transport.write(frame.raw)
        for frame in station.read():
            self.transport.write(frame.raw)
            self._record(frame.name, frame.raw)

    def send(self, name: str, /, **fields: Any) -> None:
        self._write(name, self.encoder.encode(name, **fields))

    def send_as(self, system: int, name: str, /, **fields: Any) -> None:
        own, self.encoder.system = self.encoder.system, system
        try:
            self.send(name, **fields)
        finally:
            self.encoder.system = own

    def _write(self, name: str, frame: bytes) -> None:
        self.transport.write(frame, self.peer)
        self._record(name, frame)

    def _record(self, name: str, frame: bytes) -> None:
        if self.tlog is not None and name not in _UNRECORDED:
            self.tlog.record(frame)

    def explain_silence(self) -> str:
        """The likeliest reason why no frame is getting through."""
        address = self.transport.address
        if self.frames_refused:
            return "frames arrive but are not signed with this key, or the clocks differ by over a minute"
        if self.transport.trouble:
            return f"{self.transport.trouble}; is the other end running, and is the address right?"
        if self._framer.bytes_heard and not self.frames_heard:
            cause = f"is {address.baud} baud right?" if address.kind == "serial" else "is the port right?"
            return f"bytes arrive but are not MAVLink; {cause}"
        return {
            "udpin": "nothing sends to this port; is the other end running, and does it send here?",
            "udpout": "nothing answers; is the other end running? If it sends to this port, write udpin:",
            "tcpin": "nothing has connected; is the other end running, and does it connect here?",
            "tcpout": "the connection is silent; is the other end paused, or is this another service?",
        }.get(address.kind, "the port is silent; check the wiring and that MAVLink is enabled on it")

    def close(self) -> None:
        for transport in self._transports:
            transport.close()
        if self.tlog is not None:
            self.tlog.close(keep=self.frames_heard > 0)
