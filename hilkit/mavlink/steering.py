"""The messages that fly a vehicle, and the only place from which hilkit arms or changes a mode."""

import math
from collections.abc import Callable

import numpy as np

from hilkit.errors import RunError
from hilkit.mavlink import constants as mav
from hilkit.mavlink.control import Response
from hilkit.mavlink.remote import Remote
from hilkit.mavlink.rules import Parameters
from hilkit.mavlink.stacks import ArduPilot
from hilkit.state import PERIOD, Array, heading_of

MAX_REAL_RATE = 2.0  # rad/s asked of a real aircraft
_TRIM_MEMORY = 5.0  # s over which the hover collective is averaged
_MAX_TRIM = 3.0  # m/s² from the model's hover, so that wild commands cannot spoil the level hold
_LEVEL_COPIES = 3  # of the last command, since no other will follow it
_FORCE = 21196  # MAV_CMD_COMPONENT_ARM_DISARM's second parameter
_UNCHANGED = 65535  # of an RC channel; 0 releases it


class Steering:
    def __init__(self, remote: Remote, response: Response, passthrough: bool) -> None:
        self._remote, self.response, self.passthrough = remote, response, passthrough
        # Whether the vehicle on this link is known, now, to be flying hilkit's physics.
        self.verified: Callable[[], bool] = lambda: False
        self.hover = response.collective()
        self.setpoint_at = -math.inf  # when the last one left
        self._by_sticks = passthrough and isinstance(remote.stack, ArduPilot)
        self._heading = 0.0
        self._hover_thrust: float | None = None
        self._interlock = False

    @property
    def in_mode(self) -> bool:
        remote = self._remote
        wanted = remote.stack.mode_number(self.passthrough)
        return remote.heartbeat_is_current and remote.stack.mode_of(remote.heartbeat) == wanted

    def require_verified(self) -> None:
        if not self.verified():
            raise RunError("the vehicle on the link is no longer known to be flying hilkit's physics")

    def _thrust(self, collective: float) -> float:
        return self._remote.stack.thrust(collective, self._remote.parameters.values)

    def send(self, action: Array, stamp: float = 0.0) -> None:
        """Command an action, in answer to the state with that time stamp."""
        remote, milliseconds = self._remote, round(stamp * 1000)
        aileron, elevator, rudder, collective = action.tolist()
        rates = [aileron, -elevator, rudder]
        if self.passthrough:
            self.require_verified()
        else:
            limit = math.inf if self.verified() else MAX_REAL_RATE
            rates = [min(max(rate, -limit), limit) for rate in self.response.rates(action)]
        if self._by_sticks:
            self._override(aileron, -elevator, rudder, collective)
        elif self.passthrough and not remote.stack.known:
            controls = (*rates, self._thrust(collective), 0, 0, 0, 0)
            remote.send("SET_ACTUATOR_CONTROL_TARGET", time_usec=1000 * milliseconds, controls=controls)
        else:
            self._setpoint(milliseconds, mav.IGNORE_ATTITUDE, 0.0, rates, self._thrust(collective))
        # Kept ready, since a restart forgets the parameters and the state that a level hold needs.
        self._hover_thrust = self._thrust(self.hover)

    def trim(self, collective: float) -> None:
        """Learn the hover collective from one that was flown."""
        low, high = sorted(self.response.collective(sign * _MAX_TRIM) for sign in (-1, 1))
        self.hover += (min(max(collective, low), high) - self.hover) * PERIOD / _TRIM_MEMORY

    def _setpoint(self, stamp: int, mask: int, heading: float, rates: list[float], thrust: float) -> None:
        self.setpoint_at = self._remote.world.now()
        # At 20% loss, single copies leave a gap as long as a stack's time-out every few minutes.
        for _ in range(2 if self._remote.is_lossy else 1):
            self._remote.send(
                "SET_ATTITUDE_TARGET",
                time_boot_ms=stamp,
                type_mask=mask,
                q=(math.cos(heading / 2), 0.0, 0.0, math.sin(heading / 2)),
                body_roll_rate=rates[0],
                body_pitch_rate=rates[1],
                body_yaw_rate=rates[2],
                thrust=thrust,
            )

    def level(self) -> None:
        """Wings level at the present heading with hover thrust: safe for as long as a stack may hold it."""
        if self._by_sticks:  # ACRO has no level; centred sticks stop the rotation
            self._override(0, 0, 0, self.hover)
            return
        if values := self._remote.state.attitude.values:
            self._heading = float(heading_of(values[3:]))
        thrust = self._thrust(self.hover) if self._remote.parameters.settled else self._hover_thrust
        if thrust is not None:
            self._setpoint(0, mav.IGNORE_RATES, self._heading, [0.0, 0.0, 0.0], thrust)

    def release(self) -> None:
        """The last command. A real aircraft then gets silence, which starts its own failsafe."""
        for _ in range(_LEVEL_COPIES):
            self.level()
        if self.verified() and (self._by_sticks or not self._remote.stack.known):
            self._remote.command(mav.SET_MODE, mav.CUSTOM_MODE, self._remote.stack.hold_mode)

    def enter_mode(self) -> None:
        self.require_verified()
        self._remote.command(mav.SET_MODE, mav.CUSTOM_MODE, self._remote.stack.mode_number(self.passthrough))

    def arm(self, armed: bool, force: bool = False) -> None:
        self.require_verified()
        self._remote.command(mav.ARM, armed, _FORCE * force)

    def hold_switches(self, interlock: bool | None = None) -> None:
        """Stand in for the transmitter without which ArduPilot will neither arm nor run its rotor."""
        self.require_verified()
        self._interlock = self._interlock if interlock is None else interlock
        if isinstance(self._remote.stack, ArduPilot) and not self._by_sticks:
            self._override(0, 0, 0, -1)

    def _override(self, roll: float, pitch: float, yaw: float, collective: float) -> None:
        sticks = np.clip([roll, pitch, collective, yaw], -1, 1).tolist()
        pulses = [round(1500 + 500 * stick) for stick in sticks]
        self._send_channels([*pulses, *[_UNCHANGED] * 3, 2000 if self._interlock else 1000])

    def drop_switches(self) -> None:
        if isinstance(self._remote.stack, ArduPilot):
            self._send_channels([0] * 8)

    def _send_channels(self, pulses: list[int]) -> None:
        self.require_verified()
        remote = self._remote
        remote.link.send_as(
            station_id(remote.parameters.values),
            "RC_CHANNELS_OVERRIDE",
            target_system=remote.system,
            target_component=remote.component,
            **{f"chan{number}_raw": pulse for number, pulse in enumerate(pulses, 1)},
        )


def station_id(parameters: Parameters) -> int:
    """The only system from which ArduPilot takes overrides."""
    return int(parameters.get("MAV_GCS_SYSID", parameters.get("SYSID_MYGCS", 255))) % 256
