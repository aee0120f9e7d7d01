"""What a pilot or a stack is doing with the swashplate, for the log of a flight that hilkit only watches."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hilkit.errors import InputError
from hilkit.flight.vehicle import Reading
from hilkit.logs.swash import Mixer
from hilkit.mavlink import constants as mav
from hilkit.mavlink.remote import Remote
from hilkit.state import Array

_CHANNELS = 16  # of SERVO_OUTPUT_RAW


class Servos:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._mixers: dict[int, Mixer | None] = {}  # by port
        self._version = 0  # of the parameters that they were made from
        self._reading: Reading | None = None
        self._last_action: list[Array] = []  # the one that the tick under way began with, if known

    def _mixer(self, port: int) -> Mixer | None:
        parameters = self._remote.parameters
        if self._version != parameters.version:
            self._version, self._mixers = parameters.version, {}
        if port not in self._mixers:
            self._mixers[port] = None
            with contextlib.suppress(InputError):
                self._mixers[port] = self._remote.stack.servo_mixer(parameters.values, port)
        return self._mixers[port]

    def _actions(self) -> Iterator[Array]:
        while self._remote.servos:
            message = self._remote.servos.popleft().read()
            mixer = self._mixer(message.port)
            if mixer and max(mixer.channels) < _CHANNELS:
                pulses = [getattr(message, f"servo{number + 1}_raw") for number in range(_CHANNELS)]
                if all(pulses[channel] for channel in mixer.channels):
                    yield np.clip(mixer.unmix(pulses), -1, 1)

    def complete(self, reading: Reading) -> Reading:
        """The reading before this one, now that the mean command between the two is known.

        A stack moves the servos many times a tick, so their position at the tick would mislead a fit. The
        action is None on the ground, and where it is not known.
        """
        remote, earlier, actions = self._remote, self._reading, self._last_action + list(self._actions())
        self._reading, self._last_action = reading, actions[len(self._last_action) :][-1:]
        if earlier is None:
            return reading
        known = remote.parameters.settled and remote.armed and remote.landed_state == mav.IN_AIR
        mean = np.trapezoid(actions, axis=0) / (len(actions) - 1) if known and len(actions) > 1 else None
        return replace(earlier, action=mean, events=reading.events)

    def forget(self) -> None:
        self._reading, self._last_action = None, []
