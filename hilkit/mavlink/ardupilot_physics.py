"""The physics side of ArduPilot's JSON backend: one reply of sensors to each packet of servo pulses."""

import contextlib
import select
import struct
from dataclasses import replace

from hilkit.errors import InputError
from hilkit.logs.swash import Mixer
from hilkit.mavlink.airframe import ROTOR_ON, Airframe
from hilkit.mavlink.pace import Pace
from hilkit.mavlink.transports import listening_socket
from hilkit.mavlink.url import Address

DEFAULT_URL = "udpin:127.0.0.1:9002"
_HEADER = struct.Struct("<HHI")  # magic, frame rate, frame count
_PULSES = {18458: struct.Struct("<16H"), 29569: struct.Struct("<32H")}  # by magic
_ROTOR_CHANNEL, _ROTOR_OFF = 7, 1100
_MIN_RATE = 100  # Hz; a longer step than the benchmark's would change the physics
# ArduPilot rejects a space after a colon, and reads only what stands between two newlines.
_REPLY = (
    b'\n{"timestamp":%.6f,"position":[%.5f,%.5f,%.5f],"velocity":[%.5f,%.5f,%.5f],'
    b'"quaternion":[%.7f,%.7f,%.7f,%.7f],"imu":{"gyro":[%.6f,%.6f,%.6f],"accel_body":[%.5f,%.5f,%.5f]},'
    b'"no_time_sync":1}\n'  # hilkit sets the pace, so ArduPilot must not keep its own
)


class ArduPilotPhysics:
    def __init__(self, airframe: Airframe, address: Address, mixer: Mixer, speed: float) -> None:
        if address.kind != "udpin":
            raise InputError(f"ArduPilot sends to its physics over UDP: write {DEFAULT_URL}, not {address}")
        self.airframe, self.mixer = airframe, mixer
        self.news: list[str] = []
        self._socket = listening_socket(address)
        self.address = replace(address, port=self._socket.getsockname()[1])
        self._pace = Pace(speed)
        self._peer: object = None
        self._count = -1
        self._pulses, self._reply = b"", b""

    def advance(self) -> bool:
        """Answer one packet, or wait a little for one. Returns whether the physics moved."""
        if not select.select([self._socket], [], [], 0.05)[0]:
            self._pace.resume()
            return False
        try:
            packet, peer = self._socket.recvfrom(256)
            magic, rate, count = _HEADER.unpack_from(packet)
        except (OSError, struct.error):
            return False
        if magic not in _PULSES or len(packet) != _HEADER.size + _PULSES[magic].size:
            return False
        moves = count != self._count
        if count < self._count:
            self.news.append("ArduPilot has restarted, so the helicopter is back on the ground.")
            self.airframe.restart()
            self._pulses = b""
        elif self._peer is None:
            self.news.append("ArduPilot has connected.")
        self._peer, self._count = peer, count
        if moves:
            self._move(packet[_HEADER.size :], _PULSES[magic], 1 / max(rate, _MIN_RATE))
        with contextlib.suppress(OSError):
            self._socket.sendto(self._reply, peer)
        return moves

    def _move(self, pulses: bytes, layout: struct.Struct, dt: float) -> None:
        airframe = self.airframe
        if pulses != self._pulses:
            self._pulses, widths = pulses, layout.unpack(pulses)
            airframe.command(self.mixer.unmix(widths))
            airframe.state[ROTOR_ON] = widths[_ROTOR_CHANNEL] > _ROTOR_OFF
        airframe.step(dt)
        state = airframe.state.tolist()
        self._reply = _REPLY % (airframe.time, *state[:6], state[12], *state[9:12], *state[13:19])
        self._pace.keep(dt)

    def explain_silence(self) -> str:
        if self._peer is not None:
            return "ArduPilot has stopped sending servo packets"
        return (
            f"no servo packet has reached {self.address}; start ArduPilot with --model JSON:127.0.0.1, and "
            "note that it waits for a client on its first serial port (TCP 5760)"
        )

    def close(self) -> None:
        self._socket.close()
