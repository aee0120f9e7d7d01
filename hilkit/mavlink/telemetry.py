"""The newest state of a vehicle, from messages that may be late, lost, repeated or out of order."""

import math
from collections import deque
from typing import Any

import numpy as np

from hilkit.mavlink.codec import Frame
from hilkit.mavlink.motion import Motion

_REBOOT = 3.0  # s: a time stamp this far before the last is from another run of the clock
_CLOCK_DRIFT = 0.002  # even in lockstep, ArduPilot rounds each step down to a microsecond
_RATE_SAMPLES = 25
# A change that the motion cannot explain is an estimator reset. Each is a floor, and a rate for the gap.
_POSITION_JUMP = (0.3, 0.5)  # m
_VELOCITY_JUMP = (0.5, 30.0)  # m/s
_ATTITUDE_JUMP = (0.08, 0.5)  # rad


class Stream:
    """One message's newest values."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.values: tuple[float, ...] = ()
        self.stamp = -math.inf  # s on the vehicle's clock
        self.arrived = -math.inf  # s on ours
        self._offset = math.inf  # between the clocks, from the quickest delivery
        self._stamps: deque[float] = deque(maxlen=_RATE_SAMPLES)

    def accept(self, stamp: float, values: tuple[float, ...], now: float) -> None:
        self._offset = min(self._offset + _CLOCK_DRIFT * (stamp - self.stamp), now - stamp)
        self.stamp, self.values, self.arrived = stamp, values, now
        self._stamps.append(stamp)

    def age(self, now: float) -> float:
        """Since the newest values were sent, if the vehicle's clock runs with ours."""
        return now - self.stamp - self._offset

    @property
    def rate(self) -> float:
        """In Hz, as delivered; 0 until there is enough to measure."""
        stamps = self._stamps
        return (len(stamps) - 1) / (stamps[-1] - stamps[0]) if len(stamps) >= 5 else 0.0


class Telemetry:
    def __init__(self) -> None:
        self.resets = 0  # of the estimator
        self.repeats = 0  # of the newest attitude, as a lockstep vehicle sends when it is still waiting
        self._reset_counter: int | None = None
        self._quaternion_at = -math.inf
        self.forget()

    def forget(self) -> None:
        self.position, self.attitude = Stream("LOCAL_POSITION_NED"), Stream("ATTITUDE_QUATERNION")

    def take(self, frame: Frame, now: float) -> bool:
        """Returns False if the frame shows that the vehicle's clock has restarted."""
        if frame.name == "LOCAL_POSITION_NED":
            message = frame.read()
            return self._take(self.position, message.time_boot_ms, message[1:7], now)
        if frame.name == "ATTITUDE_QUATERNION":
            self._quaternion_at, message = now, frame.read()
            quaternion = (message.q2, message.q3, message.q4, message.q1)
        elif frame.name == "ATTITUDE" and now - self._quaternion_at > _REBOOT:
            message = frame.read()
            quaternion = _quaternion_of(message)
        else:
            if frame.name == "ODOMETRY":  # PX4 counts its resets, even those too small to notice
                counter = frame.read().reset_counter
                self.resets += self._reset_counter not in (None, counter)
                self._reset_counter = counter
            return True
        if not abs(math.hypot(*quaternion) - 1) < 0.01:
            return True
        rates = (message.rollspeed, message.pitchspeed, message.yawspeed)
        return self._take(self.attitude, message.time_boot_ms, rates + quaternion, now)

    def _take(self, stream: Stream, milliseconds: int, values: tuple[float, ...], now: float) -> bool:
        if not math.isfinite(sum(values)):
            return True
        stamp = milliseconds / 1000
        gap = stamp - stream.stamp
        if stream.values:
            if gap < -_REBOOT:
                return False
            if gap <= 0:
                self.repeats += gap == 0 and stream is self.attitude
                return True
            jumped = _position_jumped if stream is self.position else _attitude_jumped
            self.resets += jumped(stream.values, values, gap)
        stream.accept(stamp, values, now)
        return True

    @property
    def stamp(self) -> float:
        """The vehicle's time up to which both parts of the state are known."""
        return min(self.position.stamp, self.attitude.stamp)

    def age(self, now: float) -> float:
        return now - min(self.position.arrived, self.attitude.arrived)

    @property
    def slowest(self) -> Stream:
        return min(self.position, self.attitude, key=lambda stream: stream.rate)

    def motion(self) -> Motion:
        return Motion(np.array(self.position.values + self.attitude.values))


def _quaternion_of(angles: Any) -> tuple[float, float, float, float]:
    halves = [angle / 2 if math.isfinite(angle) else math.nan for angle in angles[1:4]]
    (cr, cp, cy), (sr, sp, sy) = map(math.cos, halves), map(math.sin, halves)
    return (
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )


def _position_jumped(old: tuple[float, ...], new: tuple[float, ...], gap: float) -> bool:
    expected = [old[axis] + gap * (old[3 + axis] + new[3 + axis]) / 2 for axis in range(3)]
    return (
        math.dist(expected, new[:3]) > _POSITION_JUMP[0] + _POSITION_JUMP[1] * gap
        or math.dist(old[3:], new[3:]) > _VELOCITY_JUMP[0] + _VELOCITY_JUMP[1] * gap
    )


def _attitude_jumped(old: tuple[float, ...], new: tuple[float, ...], gap: float) -> bool:
    agreement = sum(a * b for a, b in zip(old[3:], new[3:], strict=True))
    turn = 2 * math.acos(min(abs(agreement) / math.hypot(*old[3:]) / math.hypot(*new[3:]), 1))
    rate = max(math.hypot(*old[:3]), math.hypot(*new[:3]))
    return turn > _ATTITUDE_JUMP[0] + (_ATTITUDE_JUMP[1] + rate) * gap
