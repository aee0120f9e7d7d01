"""The simulator as a plain MAVLink helicopter, for trying a companion with no autopilot installed."""

import math
import time
from typing import Any

import numpy as np

from hilkit.mavlink import constants as mav
from hilkit.mavlink.airframe import ATTITUDE, POSITION, VELOCITY, Airframe
from hilkit.mavlink.codec import Frame, message_id
from hilkit.mavlink.control import ATTITUDE_GAIN, Holder, Response, beyond_limits
from hilkit.mavlink.link import Link
from hilkit.mavlink.pace import Pace
from hilkit.sim.vehicle import SUBSTEP
from hilkit.state import (
    CRASH_STEP_COST,
    EPISODE_STEPS,
    PERIOD,
    Array,
    conjugate,
    heading_of,
    multiply,
    reward,
)

SETPOINT_TIMEOUT = 1.0  # s on the vehicle's clock
LOCKSTEP_PATIENCE = 10.0  # s of wall time without any frame from the client
_SUBSTEPS = round(PERIOD / SUBSTEP)
_STATE_SUBSTEPS = 2  # 50 Hz
_STATUS_PERIOD = 0.2  # s of wall time
_STREAMS = {
    message_id(name)
    for name in ("HEARTBEAT", "LOCAL_POSITION_NED", "ATTITUDE_QUATERNION", "ATTITUDE", "EXTENDED_SYS_STATE")
}


class PlainVehicle:
    """It hangs still at the origin until its first setpoint, and holds its position whenever a client stops.

    In lockstep, each setpoint buys one control step. `steps` and `total` score the steps that a client flew.
    """

    def __init__(
        self, airframe: Airframe, link: Link, speed: float = 1.0, lockstep: bool = False, horizon: int = 0
    ) -> None:
        self.airframe, self.link = airframe, link
        self.lockstep = lockstep or math.isinf(speed)
        self.steps, self.total, self.crashed = 0, 0.0, False
        self.news: list[str] = []
        self._horizon = horizon or EPISODE_STEPS
        self._response = Response(airframe.model)
        self._holder = Holder(self._response)
        self._pace, self._idle_pace = Pace(speed), Pace(1.0 if self.lockstep else speed)
        self._ticks = _SUBSTEPS  # of SUBSTEP; a time stamp of 0 would read as none
        self._flown = 0  # ticks since the first setpoint
        self._parked, self._offboard, self._scoring = True, False, False
        self._target, self._heading = np.zeros(3), 0.0
        self._setpoint_tick, self._setpoint_stamp = 0, 0
        self._heard_at = self._state_at = self._status_at = -math.inf
        self._version_2_heard = False

    @property
    def _stamp(self) -> int:
        return round(self._ticks * SUBSTEP * 1000) % 2**32

    def advance(self) -> bool:
        """Serve for a few milliseconds."""
        waiting = self.lockstep and (self._parked or self._offboard)
        self.link.wait(0.05 if waiting else min(self._idle_pace.lead(), 0.05))
        if not waiting and self._idle_pace.lead() <= 0:
            self._idle_pace.count(SUBSTEP)
            self._run_freely()
        for frame in self.link.receive():
            self._take(frame)
        now = time.monotonic()
        if waiting:
            self._idle_pace.resume()
            # A client that echoes time stamps can be asked again at once, since a second answer is ignored.
            if now - self._state_at > (PERIOD if self._parked or self._setpoint_stamp else 1.0):
                self._send_state()
            if self._offboard and now - self._heard_at > LOCKSTEP_PATIENCE:
                self._hold("the client has gone silent")
        if now - self._status_at > _STATUS_PERIOD:
            self._send_status()
        return not self._parked

    def _run_freely(self) -> None:
        if self._parked:
            self._ticks += 1
        else:
            if not self._offboard and self._flown % _SUBSTEPS == 0:
                self.airframe.command(self._holder.act(self._observe()))
            self._substep()
            if self._offboard and (self._ticks - self._setpoint_tick) * SUBSTEP > SETPOINT_TIMEOUT:
                self._hold("setpoints have stopped")
        if self._ticks % _STATE_SUBSTEPS == 0:
            self._send_state()

    def _observe(self) -> Array:
        return self.airframe.motion().observe(self._target, self._heading)

    def _substep(self) -> None:
        self.airframe.step(SUBSTEP)
        self._ticks += 1
        self._flown += 1
        if self._scoring and self._flown % _SUBSTEPS == 0:
            state, observation = self.airframe.state, self._observe()
            self.steps += 1
            self.crashed = beyond_limits(state[POSITION] - self._target, state[VELOCITY], observation)
            remaining = max(self._horizon - self.steps, 0)
            self.total += -CRASH_STEP_COST * remaining if self.crashed else float(reward(observation))

    def _switch(self, offboard: bool) -> None:
        self._offboard, self._scoring = offboard, False
        self._target = self.airframe.state[POSITION].copy()
        self._heading = float(heading_of(self.airframe.state[ATTITUDE]))
        self._setpoint_tick, self._setpoint_stamp = self._ticks, 0
        self._pace.resume()
        self._send_state()
        self._send_status()

    def _hold(self, reason: str) -> None:
        self.news.append(f"Holding position: {reason}.")
        self._holder = Holder(self._response)
        self._switch(offboard=False)

    def _take(self, frame: Frame) -> None:
        self._heard_at = time.monotonic()
        self._version_2_heard |= frame.version == 2
        self.link.encoder.version = 2 if self._version_2_heard else 1
        if frame.name not in (
            "SET_ATTITUDE_TARGET",
            "SET_ACTUATOR_CONTROL_TARGET",
            "COMMAND_LONG",
            "TIMESYNC",
        ):
            return
        message = frame.read()
        if getattr(message, "target_system", 0) not in (0, self.link.encoder.system):
            return
        if frame.name == "TIMESYNC":
            if message.tc1 == 0:
                self.link.send("TIMESYNC", tc1=self._stamp * 1_000_000, ts1=message.ts1)
        elif frame.name == "COMMAND_LONG":
            sender = {"target_system": frame.system, "target_component": frame.component}
            self.link.send("COMMAND_ACK", command=message.command, result=self._obey(message), **sender)
        elif frame.name == "SET_ACTUATOR_CONTROL_TARGET":
            roll, pitch, yaw, thrust = message.controls[:4]
            self._fly(np.array([roll, -pitch, yaw, 2 * thrust - 1]), message.time_usec // 1000, True)
        elif not message.type_mask & mav.IGNORE_THRUST:
            by_rates = bool(message.type_mask & mav.IGNORE_ATTITUDE)
            rates = (message.body_roll_rate, message.body_pitch_rate, message.body_yaw_rate)
            with np.errstate(invalid="ignore"):
                wanted = rates if by_rates else self._rates_towards(message.q)
                action = self._response.action(wanted, 2 * message.thrust - 1)
            self._fly(action, message.time_boot_ms, by_rates)

    def _rates_towards(self, scalar_first: tuple[float, ...]) -> Array:
        error = multiply(conjugate(self.airframe.state[ATTITUDE]), np.roll(scalar_first, -1))
        return math.copysign(2 * ATTITUDE_GAIN, error[3]) * error[:3]

    def _obey(self, command: Any) -> int:
        if command.command == mav.SET_MODE:
            if command.param2 == mav.PX4_OFFBOARD and not self._offboard:
                self._switch(offboard=True)
            elif command.param2 != mav.PX4_OFFBOARD and self._offboard:
                self._hold("the client has left OFFBOARD")
            return mav.ACCEPTED
        if command.command == mav.ARM:  # it is always in the air
            return mav.ACCEPTED if command.param1 == 1 else mav.DENIED
        if command.command in (mav.SET_MESSAGE_INTERVAL, mav.REQUEST_MESSAGE) and command.param1 in _STREAMS:
            return mav.ACCEPTED
        return mav.UNSUPPORTED

    def _fly(self, action: Array, stamp: int, scoring: bool) -> None:
        overtaken = stamp != 0 and 0 < self._setpoint_stamp - stamp < 1000
        outdated = stamp not in (0, self._stamp) if self.lockstep else overtaken
        if outdated or self.crashed or not np.isfinite(action).all() or not (self._offboard or self._parked):
            return
        if self._parked:
            self.news.append("A client has taken over.")
            self._parked = False
            self._pace.resume()
            if not self._offboard:
                self._offboard = True
                self._send_status()
        self._setpoint_tick, self._setpoint_stamp, self._scoring = self._ticks, stamp, scoring
        self.airframe.command(action)
        if self.lockstep:
            for _ in range(_SUBSTEPS):
                self._substep()
            self._pace.keep(PERIOD)
            self._send_state()

    def _send_state(self) -> None:
        self._state_at = time.monotonic()
        state, model = self.airframe.state[:13].copy(), self.airframe.model
        sizes = [model.position_noise, model.velocity_noise, model.rate_noise, model.attitude_noise]
        if any(sizes) and not self._parked:
            state[:12] += np.repeat(sizes, 3) * self.airframe.random.standard_normal(12)
            state[ATTITUDE] /= np.linalg.norm(state[ATTITUDE])
        x, y, z, vx, vy, vz, p, q, r, qx, qy, qz, qw = state.tolist()
        now = self._stamp
        self.link.send("LOCAL_POSITION_NED", time_boot_ms=now, x=x, y=y, z=z, vx=vx, vy=vy, vz=vz)
        rates = {"rollspeed": p, "pitchspeed": q, "yawspeed": r}
        self.link.send("ATTITUDE_QUATERNION", time_boot_ms=now, q1=qw, q2=qx, q3=qy, q4=qz, **rates)
        if not self.lockstep:  # for ground stations
            roll = math.atan2(2 * (qw * qx + qy * qz), 1 - 2 * (qx * qx + qy * qy))
            pitch = math.asin(min(max(2 * (qw * qy - qz * qx), -1), 1))
            yaw = float(heading_of(state[ATTITUDE]))
            self.link.send("ATTITUDE", time_boot_ms=now, roll=roll, pitch=pitch, yaw=yaw, **rates)

    def _send_status(self, status: int = mav.ACTIVE) -> None:
        self._status_at = time.monotonic()
        self.link.send(
            "HEARTBEAT",
            type=mav.HELICOPTER,
            autopilot=mav.GENERIC,
            base_mode=mav.CUSTOM_MODE | mav.HIL | mav.ARMED,
            custom_mode=(mav.PX4_OFFBOARD if self._offboard else mav.PX4_POSITION) << 16,
            system_status=status,
            mavlink_version=3,
        )
        timing = mav.LOCKSTEP if self.lockstep else mav.FREE_RUNNING
        self.link.send("NAMED_VALUE_INT", time_boot_ms=self._stamp, name=mav.MARKER, value=timing)
        self.link.send("EXTENDED_SYS_STATE", landed_state=mav.IN_AIR)

    def explain_silence(self) -> str:
        return "no setpoint (SET_ATTITUDE_TARGET or SET_ACTUATOR_CONTROL_TARGET) has arrived"

    def close(self) -> None:
        """Say why the vehicle is going, several times over in case the link is lossy."""
        for _ in range(5):
            self._send_status(mav.TERMINATED if self.crashed else mav.POWERING_OFF)
            time.sleep(0.02)
        self.link.close()
