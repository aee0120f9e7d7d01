"""Signals added to a policy's action, so that a fit can tell the vehicle's response from the feedback's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hilkit.errors import InputError
from hilkit.state import ACTIONS, PERIOD, Array

DEFAULT_SIZE = 0.02
MAX_SIZE = 0.5

_NOISE_STEPS = 12_000  # twenty minutes, after which the noise repeats
_NOISE_BOUND = 3.0  # standard deviations
_SWEEP_STEPS = 150  # for each action in turn
_SWEEP_BAND = (0.3, 4.0)  # Hz: slower swings would build up attitude, and 5 Hz is the most that 10 Hz holds
_DOUBLET_STEPS = 20  # for each action in turn
_DOUBLET_WIDTHS = (1, 2, 3, 4)  # steps of each half


@dataclass(frozen=True)
class Excitation:
    """A repeating signal for the four actions."""

    kind: str
    size: float
    signal: Array  # [steps, 4]

    def at(self, step: int) -> Array:
        return self.signal[step % len(self.signal)]

    def over(self, steps: int) -> Array:
        """The first `steps` values [steps, 4]."""
        return self.signal[np.arange(steps) % len(self.signal)]


def _noise(generator: np.random.Generator) -> Array:
    return generator.standard_normal((_NOISE_STEPS, len(ACTIONS))).clip(-_NOISE_BOUND, _NOISE_BOUND)


def _in_turn(pulses: list[Array], generator: np.random.Generator) -> Array:
    """Each pulse on one action after another, with a random sign."""
    signs = generator.choice([-1.0, 1.0], (len(pulses), len(ACTIONS)))
    return np.concatenate(
        [np.kron(np.diag(sign), pulse[:, None]) for sign, pulse in zip(signs, pulses, strict=True)]
    )


def _sweep(generator: np.random.Generator) -> Array:
    phase = 2 * np.pi * PERIOD * np.cumsum(np.geomspace(*_SWEEP_BAND, _SWEEP_STEPS))
    fade = np.minimum(1.0, np.arange(_SWEEP_STEPS) / 30)  # a sudden slow sine would push the attitude one way
    return _in_turn([fade * np.sin(phase)], generator)


def _doublet(generator: np.random.Generator) -> Array:
    pulses = [
        np.repeat([1.0, -1.0, 0.0], [width, width, _DOUBLET_STEPS - 2 * width])
        for width in generator.permutation(_DOUBLET_WIDTHS)
    ]
    return _in_turn(pulses, generator)


KINDS: dict[str, Callable[[np.random.Generator], Array]] = {
    "noise": _noise,
    "sweep": _sweep,
    "doublet": _doublet,
}


def make_excitation(kind: str = "noise", size: float = DEFAULT_SIZE, seed: int | None = 0) -> Excitation:
    """`size` is the standard deviation of noise, which stays within three of them, or else the amplitude."""
    if kind not in KINDS:
        raise InputError(f"there is no excitation named {kind!r}; choose {', '.join(KINDS)}")
    if not 0 <= size <= MAX_SIZE:
        raise InputError(f"the size of the excitation is {size:g}, but must be from 0 to {MAX_SIZE:g}")
    signal = size * KINDS[kind](np.random.default_rng(seed))
    signal.flags.writeable = False
    return Excitation(kind, size, signal)
