"""What a pilot or a stack is doing with the swashplate, for the log of a flight that hilkit only watches."""

import contextlib

import numpy as np

from hilkit.errors import InputError
from hilkit.logs.swash import Mixer
from hilkit.mavlink import constants as mav
from hilkit.mavlink.remote import STALE_AFTER, Remote
from hilkit.state import Array

_CHANNELS = 16  # of SERVO_OUTPUT_RAW


class Servos:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._mixers: dict[int, Mixer | None] = {}  # by port
        self._version = 0  # of the parameters that they were made from

    def _mixer(self, port: int) -> Mixer | None:
        parameters = self._remote.parameters
        if self._version != parameters.version:
            self._version, self._mixers = parameters.version, {}
        if port not in self._mixers:
            self._mixers[port] = None
            with contextlib.suppress(InputError):
                self._mixers[port] = self._remote.stack.servo_mixer(parameters.values, port)
        return self._mixers[port]

    def action(self) -> Array | None:
        """The command that the servos amount to; None on the ground, or if that is not known."""
        remote = self._remote
        if not (remote.parameters.settled and remote.armed and remote.landed_state == mav.IN_AIR):
            return None
        for port, (arrived, message) in remote.servos.items():
            mixer = self._mixer(port)
            if mixer and max(mixer.channels) < _CHANNELS and remote.world.now() - arrived < STALE_AFTER:
                pulses = [getattr(message, f"servo{number + 1}_raw") for number in range(_CHANNELS)]
                if all(pulses[channel] for channel in mixer.channels):
                    return np.clip(mixer.unmix(pulses), -1, 1)
        return None
