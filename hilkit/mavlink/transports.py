"""Bytes over UDP, TCP and serial ports. Nothing blocks, and a broken connection is made again."""

import errno
import itertools
import os
import select
import socket
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Protocol

from hilkit.errors import InputError
from hilkit.mavlink.url import Address

MAX_PEERS = 16
_RETRY_PERIOD = 0.2  # s between attempts to connect
_CONNECT_PATIENCE = 3.0  # s
_CHUNK = 1 << 16
_MAX_READS = 1024  # in one call, so that a flood cannot hold up the caller


class Transport(Protocol):
    address: Address
    trouble: str  # why there is no connection, if that is known

    def descriptors(self) -> list[int]:
        """What becomes readable when there is something to read."""

    def origins(self) -> list[object]:
        """The peers that are connected, or were heard most recently."""

    def read(self) -> list[tuple[object, bytes]]:
        """All that has arrived, each piece with its origin. A new connection is a new origin."""

    def write(self, content: bytes, origin: object = None) -> None:
        """Send to one peer or to all. What cannot leave at once is dropped, since it would arrive stale."""

    def close(self) -> None: ...


def wait_for(transports: Iterable[Transport], timeout: float) -> None:
    """Sleep until there may be something to read."""
    select.select([number for one in transports for number in one.descriptors()], [], [], max(timeout, 0))


def _resolve(address: Address) -> tuple[socket.AddressFamily, Any]:
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError):
        raise InputError(f"cannot find the host of {address}") from None
    # "localhost" names both families, and the flight stacks speak only IPv4.
    family, _, _, _, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, place


def listening_socket(address: Address) -> socket.socket:
    family, place = _resolve(address)
    stream = address.kind == "tcpin"
    listener = socket.socket(family, socket.SOCK_STREAM if stream else socket.SOCK_DGRAM)
    try:
        if stream:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(place)
        if stream:
            listener.listen()
    except OSError as error:
        listener.close()
        other_way = str(replace(address, kind="tcpout" if stream else "udpout"))
        hint = f"; if the other end listens there, write {other_way}" * (error.errno == errno.EADDRINUSE)
        raise InputError(f"cannot listen on {address}: {error.strerror}{hint}") from None
    listener.setblocking(False)
    return listener


class Udp:
    """Listens and answers its most recent senders, or sends to one address."""

    trouble = ""

    def __init__(self, address: Address) -> None:
        self._peers: dict[Any, None] = {}
        self._destination = None
        if address.kind == "udpin":
            self._socket = listening_socket(address)
            address = replace(address, port=self._socket.getsockname()[1])
        else:
            family, self._destination = _resolve(address)
            self._socket = socket.socket(family, socket.SOCK_DGRAM)
            self._socket.setblocking(False)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, address.broadcast)
            if self._destination[0].startswith(("127.", "::1")):  # else any machine could answer
                self._socket.bind(("::1" if family == socket.AF_INET6 else "127.0.0.1", 0))
        self.address = address

    def descriptors(self) -> list[int]:
        return [self._socket.fileno()]

    def origins(self) -> list[object]:
        return list(self._peers)

    def read(self) -> list[tuple[object, bytes]]:
        pieces: list[tuple[object, bytes]] = []
        for _ in range(_MAX_READS):
            try:
                content, peer = self._socket.recvfrom(_CHUNK)
            except OSError:
                break
            pieces.append((peer, content))
            self._peers.pop(peer, None)
            self._peers[peer] = None
            if len(self._peers) > MAX_PEERS:
                del self._peers[next(iter(self._peers))]
        return pieces

    def write(self, content: bytes, origin: object = None) -> None:
        only: Any = origin or self._destination
        for peer in [only] if only else self._peers:
            try:
                self._socket.sendto(content, peer)
            except OSError as error:
                self.trouble = str(error.strerror)

    def close(self) -> None:
        self._socket.close()


class _Stream:
    """One connection, through its file descriptor."""

    def __init__(self, descriptor: int, close: Callable[[], None], ends: bool = True) -> None:
        self.descriptor, self.close = descriptor, close
        self.broken = False
        self._ends = ends  # whether an empty read always means that the peer has gone
        self._unsent = b""

    def read(self) -> bytes:
        pieces: list[bytes] = []
        for _ in range(_MAX_READS):
            try:
                piece = os.read(self.descriptor, _CHUNK)
            except OSError as error:
                self.broken = error.errno != errno.EAGAIN
                break
            if not piece:  # an unplugged serial port says that it is readable, and gives nothing
                self.broken = self._ends or self._is_unplugged(pieces)
                break
            pieces.append(piece)
            if len(piece) < 1024:
                break
        return b"".join(pieces)

    def _is_unplugged(self, pieces: list[bytes]) -> bool:
        if not select.select([self.descriptor], [], [], 0)[0]:
            return False
        try:
            pieces.append(os.read(self.descriptor, _CHUNK))
        except OSError:
            return True
        return not pieces[-1]

    def write(self, content: bytes) -> None:
        try:
            if self._unsent:  # the rest of a frame goes first, or the peer would see noise
                self._unsent = self._unsent[os.write(self.descriptor, self._unsent) :]
            if not self._unsent:
                self._unsent = content[os.write(self.descriptor, content) :]
        except OSError as error:
            self.broken = error.errno != errno.EAGAIN


def _socket_stream(connection: socket.socket) -> _Stream:
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return _Stream(connection.fileno(), connection.close)


class _Streams:
    """Connections that come and go."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.trouble = ""
        self._streams: dict[object, _Stream] = {}
        self._origins = itertools.count(1)
        self._retry_at = 0.0

    def _connect(self) -> None:
        """Add whatever connections can be had now."""

    def _add(self, stream: _Stream) -> None:
        self._streams[next(self._origins)] = stream
        self.trouble = ""

    def _retry_due(self) -> bool:
        if self._streams or time.monotonic() < self._retry_at:
            return False
        self._retry_at = time.monotonic() + _RETRY_PERIOD
        return True

    def descriptors(self) -> list[int]:
        return [stream.descriptor for stream in self._streams.values()]

    def origins(self) -> list[object]:
        return list(self._streams)

    def read(self) -> list[tuple[object, bytes]]:
        pieces = []
        for origin, stream in list(self._streams.items()):
            if content := stream.read():
                pieces.append((origin, content))
            if stream.broken:
                self._streams.pop(origin).close()
                self.trouble = "the other end closed the connection"
        if not pieces or not self._streams or self._retry_at < time.monotonic():
            self._connect()
        return pieces

    def write(self, content: bytes, origin: object = None) -> None:
        for key, stream in self._streams.items():
            if origin is None or origin == key:
                stream.write(content)

    def close(self) -> None:
        while self._streams:
            stream = self._streams.popitem()[1]
            stream.read()  # closing on unread bytes would reset the connection and lose our last words
            stream.close()


class TcpServer(_Streams):
    def __init__(self, address: Address) -> None:
        self._listener = listening_socket(address)
        super().__init__(replace(address, port=self._listener.getsockname()[1]))

    def _connect(self) -> None:
        self._retry_at = time.monotonic() + _RETRY_PERIOD
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        if len(self._streams) < MAX_PEERS:
            self._add(_socket_stream(connection))
        else:
            connection.close()

    def descriptors(self) -> list[int]:
        return [self._listener.fileno(), *super().descriptors()]

    def close(self) -> None:
        super().close()
        self._listener.close()


class TcpClient(_Streams):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._family, self._place = _resolve(address)
        self._attempt: socket.socket | None = None
        self._connect()

    def _connect(self) -> None:
        if self._attempt is None:
            if not self._retry_due():
                return
            self._attempt = socket.socket(self._family, socket.SOCK_STREAM)
            self._attempt.setblocking(False)
        code = self._attempt.connect_ex(self._place)
        if code in (errno.EINPROGRESS, errno.EALREADY):
            if time.monotonic() < self._retry_at + _CONNECT_PATIENCE:
                return
            code = errno.ETIMEDOUT
        if code in (0, errno.EISCONN):
            self._add(_socket_stream(self._attempt))
        else:
            self._attempt.close()
            self.trouble = os.strerror(code).lower()
        self._attempt = None

    def close(self) -> None:
        super().close()
        if self._attempt is not None:
            self._attempt.close()


class SerialPort(_Streams):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._connect()
        if self.trouble:
            raise InputError(f"cannot open the serial port {address}: {self.trouble}")

    def _connect(self) -> None:
        import serial

        if not self._retry_due():
            return
        place = self.address
        try:
            port = serial.Serial(place.host, place.baud, timeout=0, rtscts=place.flow_control, exclusive=True)
        except (OSError, ValueError) as error:
            code = getattr(error, "errno", None)
            causes: dict[object, str] = {
                errno.EACCES: "permission denied; join the group that owns it, usually dialout",
                errno.EAGAIN: "another program is using it",
                None: f"it is not a serial port that can run at {place.baud} baud",
            }
            self.trouble = causes.get(code) or os.strerror(code or 0).lower()
        else:
            self._add(_Stream(port.fileno(), port.close, ends=False))


class PseudoTerminal(_Streams):
    """A new serial device for another program to open."""

    def __init__(self) -> None:
        import tty

        near, self._far = os.openpty()
        tty.setraw(self._far)
        os.set_blocking(near, False)
        super().__init__(Address("pty", os.ttyname(self._far)))
        self._add(_Stream(near, lambda: os.close(near)))

    def close(self) -> None:
        super().close()
        os.close(self._far)


def open_transport(address: Address) -> Transport:
    if address.kind in ("udpin", "udpout"):
        return Udp(address)
    if address.kind == "pty":
        return PseudoTerminal()
    if address.kind == "serial":
        return SerialPort(address)
    return TcpServer(address) if address.kind == "tcpin" else TcpClient(address)
