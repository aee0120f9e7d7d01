"""The physics side of PX4: sensors out and actuators in, in lockstep over TCP or in real time to a board."""

import math
import time

import numpy as np

from hilkit.errors import InputError
from hilkit.logs.swash import Mixer
from hilkit.mavlink import constants as mav
from hilkit.mavlink.airframe import ACCELEROMETER, COMPASS, GYRO, ROTOR_ON, Airframe
from hilkit.mavlink.codec import Frame
from hilkit.mavlink.link import Link
from hilkit.mavlink.pace import Every, Pace
from hilkit.mavlink.url import Address
from hilkit.state import Array

DEFAULT_URL = "tcpin:127.0.0.1:4560"
HITL_BAUD = 921600
MIN_HITL_BAUD = 460800
STEP = 0.004  # s
_STALL = 0.03  # s between samples, beyond which PX4's estimator cuts its time step short
_LONGEST_GAP = 0.5  # s of a stall that the physics of a board makes up

LATITUDE, LONGITUDE, ALTITUDE = 47.397742, 8.545594, 488.0  # PX4's default home
_METRES_A_DEGREE = math.radians(6_371_000)
_SLOW_SENSOR_STEPS, _GPS_STEPS = 5, 25
_IMU_UPDATED, _ALL_UPDATED = 0x003F, 0x1BFF
_BAROMETER_NOISE, _GPS_POSITION_NOISE, _GPS_VELOCITY_NOISE = 0.01, 0.02, 0.01  # hPa, m, m/s
_IMU_FIELDS = {
    f"{axis}{name}": row + offset
    for name, row in (("acc", ACCELEROMETER), ("gyro", GYRO), ("mag", COMPASS))
    for offset, axis in enumerate("xyz")
}
# How long to wait for the reply to a sample, in s of wall time. PX4 owes none before its controllers
# start, nor while disarmed in OFFBOARD without setpoints, so strict lockstep would deadlock.
_ARMED_PATIENCE, _DISARMED_PATIENCE = 2.0, 0.25


def _pressure(altitude: float) -> float:
    """In hPa, of the standard atmosphere."""
    return 1013.25 * max(1 - 2.25577e-5 * altitude, 0) ** 5.25588


def _whole(value: float, bits: int) -> int:
    limit = 2 ** (bits - 1) - 1
    return min(max(round(value), -limit), limit)


class _Px4Physics:
    def __init__(self, airframe: Airframe, link: Link, mixer: Mixer) -> None:
        self.airframe, self.link, self.mixer = airframe, link, mixer
        self.news: list[str] = []
        self._samples = 0
        self._controls: tuple[float, ...] = ()
        self._armed = False

    def _take_controls(self, frame: Frame) -> int:
        """Apply HIL_ACTUATOR_CONTROLS, and return its time stamp."""
        message = frame.read()
        self._armed = bool(message.mode & mav.ARMED)
        self.airframe.state[ROTOR_ON] = self._armed and message.controls[0] > 0.1
        if message.controls != self._controls:
            self._controls = message.controls
            self.airframe.command(self.mixer.unmix([c if math.isfinite(c) else 0 for c in self._controls]))
        return message.time_usec

    def _sample(self, imu: Array | None = None) -> None:
        """Send the sensors, with `imu` in place of the latest readings of gyro and accelerometer."""
        self._samples += 1
        stamp, state = round(self.airframe.time * 1e6), self.airframe.state.tolist()
        if imu is not None:
            state[GYRO:COMPASS] = imu.tolist()
        altitude = ALTITUDE - state[2]
        slow = self._samples % _SLOW_SENSOR_STEPS == 1
        self.link.send(
            "HIL_SENSOR",
            time_usec=stamp,
            **{name: state[row] for name, row in _IMU_FIELDS.items()},
            abs_pressure=_pressure(altitude)
            + (self.airframe.random.normal(0, _BAROMETER_NOISE) if slow else 0),
            pressure_alt=altitude,
            temperature=15.0,
            fields_updated=_ALL_UPDATED if slow else _IMU_UPDATED,
        )
        if self._samples % _GPS_STEPS == 0:
            self._send_gps(stamp, state)

    def _send_gps(self, stamp: int, state: list[float]) -> None:
        north, east, down = self.airframe.random.normal(state[:3], _GPS_POSITION_NOISE).tolist()
        velocity = (100 * self.airframe.random.normal(state[3:6], _GPS_VELOCITY_NOISE)).tolist()
        self.link.send(
            "HIL_GPS",
            time_usec=stamp,
            fix_type=3,
            lat=_whole(1e7 * (LATITUDE + north / _METRES_A_DEGREE), 32),
            lon=_whole(1e7 * (LONGITUDE + east / _METRES_A_DEGREE / math.cos(math.radians(LATITUDE))), 32),
            alt=_whole(1000 * (ALTITUDE - down), 32),
            eph=30,
            epv=40,
            vel=_whole(math.hypot(*velocity[:2]), 16),
            **{name: _whole(speed, 16) for name, speed in zip(("vn", "ve", "vd"), velocity, strict=True)},
            cog=65535,
            satellites_visible=12,
        )


class Px4Lockstep(_Px4Physics):
    """For PX4's SITL build, whose clock is the time stamp of our samples."""

    def __init__(self, airframe: Airframe, link: Link, mixer: Mixer, speed: float) -> None:
        super().__init__(airframe, link, mixer)
        self._pace = Pace(speed)
        self._peer: object = None
        self._replying = False
        self._deadline = 0.0

    def advance(self) -> bool:
        """Send one sample once the last is answered, or wait a little. Returns whether the physics moved."""
        self.link.wait(0.05 if self._peer is None else min(self._deadline - time.monotonic(), 0.05))
        answered = False
        for frame in self.link.receive():
            if frame.name == "HIL_ACTUATOR_CONTROLS" and frame.origin == self._peer:
                answered = self._take_controls(frame) > (self.airframe.time - STEP / 2) * 1e6
                self._replying = True
        if not self._is_connected():
            if origins := self.link.transport.origins():
                self._greet(origins[0])
            self._deadline = time.monotonic() + (0 if origins else 0.05)
            return False
        if not answered:
            if time.monotonic() < self._deadline:
                return False
            self._replying = False
        self._pace.keep(STEP)
        self.airframe.step(STEP)
        self._sample()
        patience = _ARMED_PATIENCE if self._armed else _DISARMED_PATIENCE
        self._deadline = time.monotonic() + (patience if self._replying else STEP)
        return True

    def _is_connected(self) -> bool:
        return self._peer in self.link.transport.origins()

    def _greet(self, origin: object) -> None:
        self.news.append("PX4 has connected." if self._peer is None else "PX4 has restarted on the ground.")
        self._peer = self.link.peer = origin
        self._samples, self._replying, self._armed, self._controls = 0, False, False, ()
        self.airframe.restart()
        self._pace.resume()

    def explain_silence(self) -> str:
        if self._peer is not None:
            return "PX4 has closed its connection to the physics"
        return (
            f"PX4 has not connected to {self.link.transport.address}; start its SITL build with an airframe "
            "that waits for an outside simulator"
        )

    def close(self) -> None:
        self.link.close()


class Px4Hitl(_Px4Physics):
    """For a board with SYS_HITL = 1, which keeps its own time. A companion may share the link and read it."""

    def __init__(self, airframe: Airframe, link: Link, mixer: Mixer, shared: bool = False) -> None:
        super().__init__(airframe, link, mixer)
        self._shared = shared
        self._due = self._sampled_at = time.monotonic()
        self._heartbeats, self._warnings = Every(1.0), Every(30.0)
        self._in_hitl: bool | None = None
        link.tap = self._take

    def _take(self, frames: list[Frame]) -> None:
        for frame in frames:
            if frame.name == "HIL_ACTUATOR_CONTROLS":
                self._take_controls(frame)
            elif frame.name == "HEARTBEAT" and (heartbeat := frame.read()).autopilot == mav.PX4:
                if heartbeat.base_mode & mav.HIL and not self._in_hitl:
                    self.news.append("PX4 has connected, in HITL.")
                self._in_hitl = bool(heartbeat.base_mode & mav.HIL)

    def advance(self, block: bool = True) -> bool:
        """Send a sample if one is due. Returns whether a board in HITL is there to take it."""
        if block:
            self.link.wait(self._due - time.monotonic())
        if not self._shared:
            self.link.receive()
        now = time.monotonic()
        if now >= self._due:
            elapsed, self._sampled_at = min(now - self._sampled_at, _LONGEST_GAP), now
            self._due = max(self._due + STEP, now + STEP / 2)
            if self._in_hitl:  # a board that could really fly is never fed false sensors
                self._sample(self._fly(elapsed))
                if elapsed > _STALL and self._armed and self._warnings.due(now):
                    self.news.append(
                        f"This computer stalled for {1000 * elapsed:.0f} ms. Stalls make PX4's estimate "
                        "drift, so stop other work or raise hilkit's priority."
                    )
            # A board's USB port is silent until it is spoken to.
            if not self._shared and self._heartbeats.due(now):
                self.link.send("HEARTBEAT", autopilot=mav.NO_AUTOPILOT, mavlink_version=3)
        return bool(self._in_hitl)

    def _fly(self, seconds: float) -> Array:
        """The mean of gyro and accelerometer over so long.

        A board stamps a sample on arrival, so each must cover the time that has really passed since the last.
        """
        steps, total = max(round(seconds / STEP), 1), np.zeros(6)
        for _ in range(steps):
            self.airframe.step(seconds / steps)
            total += self.airframe.state[GYRO:COMPASS]
        return total / steps

    def explain_silence(self) -> str:
        if self._in_hitl is None:
            return f"no HEARTBEAT from PX4 on {self.link.transport.address}: {self.link.explain_silence()}"
        return "PX4's HEARTBEAT lacks the HITL flag; set SYS_HITL to 1 and restart the board"

    def close(self) -> None:
        if not self._shared:
            self.link.close()


def check_hitl(address: Address, speed: float) -> None:
    if speed != 1:
        raise InputError("a board in HITL keeps real time, so --speed must be 1")
    if address.kind == "serial" and address.baud < MIN_HITL_BAUD:
        raise InputError(f"{address.baud} baud is too slow for HITL's 18 kB/s of sensors; use {HITL_BAUD}")
