"""A companion and a stand-in flight stack on one simulated clock, joined by a wire that can misbehave.

The stand-in speaks through pymavlink, and behaves as the recordings show the real stacks to.
"""

import heapq
import itertools
import math
import struct
from collections import defaultdict

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as dialect

from hilkit.flight.vehicle import Ending
from hilkit.mavlink.airframe import ROTOR_ON, Airframe
from hilkit.mavlink.companion import Companion
from hilkit.mavlink.connect import identify
from hilkit.mavlink.control import Holder, Response
from hilkit.mavlink.discovery import Operator
from hilkit.mavlink.link import Link
from hilkit.mavlink.options import LinkOptions
from hilkit.mavlink.parameter_file import read_parameter_file
from hilkit.mavlink.url import Address
from hilkit.policy.policy import load_policy
from hilkit.policy.runner import PolicyRunner
from hilkit.sim.vehicle import TEMPEST
from hilkit.state import HOVER_ACTION, conjugate, multiply, observe
from tests.mavlink.sitl import FLIGHT

STEP = 0.01
WINDY = TEMPEST.fixing(wind_u=3, wind_v=-2)
# What a tuned aircraft has besides the companion file, and a SITL build besides the hil file.
PX4 = {"MC_ROLLRATE_P": 0.1, "MC_PITCHRATE_P": 0.1, "MC_YAWRATE_P": 0.1, "MAV_FWDEXTSP": 1}
PX4 |= {"MC_ROLLRATE_FF": 0.3, "MC_PITCHRATE_FF": 0.3, "MC_YAWRATE_FF": 0.1, "CA_AIRFRAME": 11}
PX4 |= {f"CA_HELI_PITCH_C{n}": pitch for n, pitch in enumerate((-0.05, 0.0725, 0.2, 0.325, 0.45))}
PX4 |= {"CA_HELI_YAW_CP_S": 0.0, "CA_HELI_YAW_TH_S": 0.0}
ARDUPILOT = {"ATC_RAT_RLL_P": 0.024, "ATC_RAT_PIT_P": 0.024, "ATC_RAT_YAW_P": 0.18, "H_SW_TYPE": 3}
ARDUPILOT |= {"FS_THR_ENABLE": 1, "FS_EKF_ACTION": 1, "MAV_GCS_SYSID": 255, "H_RSC_RUNUP_TIME": 3}
HARMLESS = {"HEARTBEAT", "TIMESYNC", "PARAM_REQUEST_READ"}


def parameters_of(stack, *files):
    parameters = dict(PX4 if stack == "px4" else ARDUPILOT)
    for name in files or ["companion"]:
        parameters |= read_parameter_file(FLIGHT / f"{stack}-{name}.{'params' if stack == 'px4' else 'parm'}")
    return parameters


def is_harmless(message):
    return message.get_type() in HARMLESS or getattr(message, "command", None) == 511


def is_level_hold(message):
    level = message.get_type() == "SET_ATTITUDE_TARGET" and message.q[1:3] == [0, 0]
    return level and message.type_mask == 7 and 0.4 < message.thrust < 0.7


class StandIn:
    """Outside hilkit's mode its pilot holds the position."""

    def __init__(self, stack="px4", parameters=None, system=1, airframe=None):
        self.px4 = stack == "px4"
        self.parameters = parameters or parameters_of(stack)
        self.airframe = airframe or Airframe(WINDY, 1, aloft=True)
        self.codec = dialect.MAVLink(None, system, 1)
        self.type, self.autopilot, self.flags = 4, 12 if self.px4 else 3, 1
        self.offboard, self.armed = False, not self.airframe.grounded
        self.failsafe = False
        self.origin, self.booted_at = system, 0.0
        self.muted = set()  # names of messages that it does not send
        self.intervals, self.slowest = {}, 0.0
        self.shift, self.turn = np.zeros(3), np.array([0, 0, 0, 1.0])  # errors of its estimator
        self.heard = []  # (time, message)
        self._setpoint, self._setpoint_at, self._interlock = None, -math.inf, self.armed
        self._response = Response(TEMPEST)
        self._holder, self._hold_at = Holder(self._response), np.zeros(3)
        self._due = defaultdict(float)

    def switch(self, offboard):
        self.offboard, self._setpoint, self._hold_at = offboard, None, self.airframe.state[:3].copy()
        self._due["HEARTBEAT"], self.failsafe = 0, False

    def commands(self, since=0.0):
        return [message for time, message in self.heard if time >= since and not is_harmless(message)]

    def hear(self, message, now):
        if getattr(message, "target_system", 0) not in (0, self.codec.srcSystem):
            return
        self.heard.append((now, message))
        name = message.get_type()
        if name == "TIMESYNC":
            yield self.codec.timesync_encode(int(now * 1e9) + 1, message.ts1)
        elif name == "PARAM_REQUEST_READ" and message.param_id in self.parameters:
            value = self.parameters[message.param_id]
            whole = self.px4 and message.param_id.startswith(("COM_OBL", "CA_AIRF", "PWM", "MAV_", "HIL"))
            value = struct.unpack("<f", struct.pack("<i", int(value)))[0] if whole else value
            yield self.codec.param_value_encode(message.param_id.encode(), value, 6 if whole else 9, 900, 0)
        elif name == "SET_ATTITUDE_TARGET":
            if self.failsafe:
                self.switch(True)
            self._setpoint, self._setpoint_at = message, now
        elif name == "RC_CHANNELS_OVERRIDE" and message.get_srcSystem() == 255:
            self._interlock = message.chan8_raw > 1800
        elif name == "COMMAND_LONG":
            if message.command == 511:
                self.intervals[dialect.mavlink_map[int(message.param1)].msgname] = message.param2 / 1e6
            elif message.command == 176:
                self.switch(message.param2 == (6 if self.px4 else 4))
            elif message.command == 400:
                self.armed = bool(message.param1)
            yield self.codec.command_ack_encode(message.command, 0)

    def _control(self, now):
        state, setpoint = self.airframe.state, self._setpoint
        state[ROTOR_ON] = self.armed and (self.px4 or self._interlock)
        if self.offboard and setpoint and now - self._setpoint_at > 0.5:
            self.switch(not self.px4)
            self.failsafe = self.px4
        elif self.offboard and setpoint:
            rates = (setpoint.body_roll_rate, setpoint.body_pitch_rate, setpoint.body_yaw_rate)
            if not setpoint.type_mask & 128:
                estimate = multiply(self.turn, state[9:13])
                rates = 8 * multiply(conjugate(estimate), np.roll(setpoint.q, -1))[:3]
            curve = [self.parameters.get(f"CA_HELI_PITCH_C{n}", n / 2 - 1) for n in range(5)]
            self.airframe.command(
                self._response.action(rates, np.interp(setpoint.thrust * 4, range(5), curve))
            )
        elif round(now / STEP) % 10 == 0:
            self.action = self._holder.act(
                observe(state[:3] - self._hold_at, state[3:6], state[6:9], state[9:13])
            )
            self.airframe.command(self.action)

    def step(self, now):
        self._control(now)
        self.airframe.step(STEP)
        for name, interval in ({"HEARTBEAT": 1.0} | self.intervals).items():
            if now >= self._due[name]:
                self._due[name] = now + max(interval, self.slowest) - STEP / 2
                yield self._message(name, round((now - self.booted_at) * 1000))

    def _message(self, name, stamp):
        state, codec = self.airframe.state, self.codec
        if name == "LOCAL_POSITION_NED":
            return codec.local_position_ned_encode(stamp, *(state[:3] + self.shift), *state[3:6])
        if name == "ATTITUDE_QUATERNION":
            x, y, z, w = state[9:13] if self.turn[3] == 1 else multiply(self.turn, state[9:13])
            return codec.attitude_quaternion_encode(stamp, w, x, y, z, *state[6:9])
        if name == "EXTENDED_SYS_STATE":
            return codec.extended_sys_state_encode(0, 1 if self.airframe.grounded else 2)
        if name == "SERVO_OUTPUT_RAW":  # H3-120
            roll, elevator, rudder, collective = getattr(self, "action", HOVER_ACTION)
            swash = [0.866 * roll - 0.5 * elevator, -0.866 * roll - 0.5 * elevator, elevator]
            pulses = [1500 + 250 * collective + 450 * servo for servo in swash] + [1500 + 500 * rudder]
            return codec.servo_output_raw_encode(stamp * 1000, 0, *map(round, pulses), 0, 0, 0, 1700)
        mode = ((6 if self.offboard else 3) << 16) if self.px4 else 4 if self.offboard else 5
        return codec.heartbeat_encode(
            self.type, self.autopilot, self.flags | 128 * self.armed, mode, 4 + self.failsafe
        )


class Bench:
    """The companion's transport and its world."""

    real_time, trouble, address = True, "", Address("udpin", "bench", 1)

    def __init__(self, *vehicles, delay=0.0, jitter=0.0, loss=0.0, garbage=0.0, seed=0):
        self.vehicles = list(vehicles)
        self.delay, self.jitter, self.loss, self.garbage = delay, jitter, loss, garbage
        self.said, self.readings = [], []
        self._random, self._order = np.random.default_rng(seed), itertools.count()
        self._ticks, self._up, self._down = 0, [], []

    def _carry(self, queue, *item):
        if self._random.random() >= self.loss:
            heapq.heappush(
                queue,
                (self.now() + self.delay + self.jitter * self._random.random(), next(self._order), *item),
            )

    def _arrived(self, queue):
        while queue and queue[0][0] <= self.now() + 1e-9:
            yield heapq.heappop(queue)[2:]

    def emit(self, vehicle, message):
        if message.get_type() not in vehicle.muted:
            noise = (
                self._random.bytes(self._random.integers(40)) + b"\xfd" * 2
                if self._random.random() < self.garbage
                else b""
            )
            self._carry(self._down, vehicle.origin, noise + message.pack(vehicle.codec))

    def now(self):
        return self._ticks * STEP

    def advance(self, block, expecting):
        if block:
            for origin, frame in self._arrived(self._up):
                for vehicle in self.vehicles:
                    if origin in (None, vehicle.origin):
                        for reply in vehicle.hear(vehicle.codec.decode(bytearray(frame)), self.now()):
                            self.emit(vehicle, reply)
            self._ticks += 1
            for vehicle in self.vehicles:
                for message in vehicle.step(self.now()):
                    self.emit(vehicle, message)

    def explain_silence(self):
        return None

    def read(self):
        return list(self._arrived(self._down))

    def write(self, content, origin=None):
        self._carry(self._up, origin, content)

    def close(self):
        """Let the last frames arrive."""
        self.pass_time(0.3)

    def pass_time(self, seconds, keeper=False):
        for _ in range(round(seconds / STEP)):
            self.advance(True, False)
            if keeper:
                self.companion.check()

    def connect(self, model=TEMPEST, policies=("robust", "robust"), physics=None, **options):
        policies = [load_policy(policy) if isinstance(policy, str) else policy for policy in policies]
        link, operator = Link(self, 245, 191), Operator(self.said.append, patience=10.0)
        authority = identify(link, self, LinkOptions("bench", **options), operator, policies, model, physics)
        self.companion = Companion(authority, link.close, keeper_period=None)
        self._runner, self._action = PolicyRunner(policies[0]), np.array(HOVER_ACTION)
        return self

    def fly(self, seconds):
        """The flight loop in small. Returns the last reading, or the ending."""
        until = self.now() + seconds
        while True:
            self.companion.wait()
            reading = self.companion.observe()
            if isinstance(reading, Ending):
                return reading
            self.readings.append(reading)
            self.said += reading.events
            if reading.in_control:
                self._action = self._runner.act(reading.observation, self._action)
                self.companion.act(self._action)
            else:
                self._runner.reset()
                self._action = np.array(HOVER_ACTION)
            if self.now() >= until:
                return reading

    def hand_over(self):
        """The pilot's switch, from another mode, after a steady hover."""
        self.vehicles[0].switch(False)
        self.fly(5)
        self.vehicles[0].switch(True)
        return self.fly(1.5)

    def has_said(self, words):
        return any(words in text for text in self.said)
