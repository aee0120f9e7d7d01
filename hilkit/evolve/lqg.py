"""An LQG controller for any vehicle model, as a small network.

Its filters follow the commands that were really sent, so it settles while another policy flies. Every
estimate of a gust or trim, every surprise, the offset from the target and the lean that it asks for are
clipped, so no input can wind it up and a distant target is approached gently.
"""

from typing import NamedTuple

import numpy as np

from hilkit.evolve.linear import IN_TRANSIT, OBSERVED, PUSHED
from hilkit.evolve.lqg_gains import (
    AXES,
    INTEGRATED,
    TRIM_SECONDS,
    TRIMS,
    Plant,
    attitude_gain,
    kalman_filters,
    plant_of,
    regulator_gain,
    sample_vehicles,
    typical_state,
)
from hilkit.evolve.objective import Objective
from hilkit.evolve.prototype import Links, Prototype, Wiring, scaled
from hilkit.policy.network import BIAS, FIRST_INPUT, Activation, Network
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import PERIOD, Array

_CAUTIONS = (0.0, 0.01, 0.04, 0.15, 0.5, 2.0, 6.0)

_QZ = 11
_NEGLIGIBLE = 0.02  # a link that adds less than this share of a sum is left out
_MOST_TRIM = (0.25, 0.25, 0.5, 0.5, 0.5, 0.5)  # how far each trim may stray from the model's
_MOST_PUSH = 0.5  # m/s or rad/s a step: the largest gust, and the largest surprise, that is believed
_MOST_DRIFT = (0.05,) * 3 + (0.005,) * 3  # the same for a surprise in position or attitude, noise aside
_MOST_OFFSET = 0.5  # m: a target further off is steered for as if it were this near
_MOST_LEAN = 0.21  # in qx or qy: 24°
_LEAN_ROOM = (0.06, 0.12)  # the least and the most that may be asked for beyond the trim
_MEAN_RATE = 0.04  # a gust's running mean spans about 25 steps
_CHANGE_GAIN = 2.5  # a change beyond chance reaches the trim in about 1 / (this times _MEAN_RATE) steps
_WARM_UP_STEPS = 25  # the trims' extra gain has halved after these, and goes on falling as 1 / time


def design_lqg(model: VehicleModel, vehicles: Array | None = None) -> Network:
    """The optimal linear controller for a model; for an uncertain one, detuned as far as pays.

    `vehicles`, an episode table such as draws from a fit, takes the place of the model's ranges.
    """
    return lqg_prototype(model, vehicles).network


def lqg_prototype(
    model: VehicleModel,
    vehicles: Array | None = None,
    trim_seconds: float = TRIM_SECONDS,
    caution: float | None = None,
) -> Prototype:
    """`design_lqg`, with its gains free. Unless `caution` is given, short flights choose it."""
    plant = plant_of(sample_vehicles(model) if vehicles is None else vehicles)
    objective = Objective(model, 400, 1, vehicles)
    if caution is not None or not (objective.uncertain or model.dead_band):
        return _Circuit(plant, caution or 0.0, trim_seconds).wire()
    designs = [_Circuit(plant, each, trim_seconds).wire() for each in _CAUTIONS]
    trial = objective.draw(64, np.random.default_rng(0))
    return min(designs, key=lambda design: objective.costs(design.network, trial)[0])


class _Clock(NamedTuple):
    """Slots of the signals that schedule the gains on the time since the start."""

    warmth: int  # falls from 1 as 1 / time
    pulse: int  # 1 on the second step, the first with an acceleration to measure, and then dies away
    next_state: list[int]


class _Circuit:
    """Wires one design. A signal is a list of links; the estimates are deviations from the trims."""

    def __init__(self, plant: Plant, caution: float, trim_seconds: float) -> None:
        self.plant, self.caution = plant, caution
        self.filters = kalman_filters(plant, caution, trim_seconds)
        self.gain = regulator_gain(plant, caution)
        self.holding_gain = attitude_gain(plant, caution)
        self.ages = plant.linear.controls.shape[1]
        self.typical = typical_state(plant, self.ages)
        self.steady_rate = PERIOD / trim_seconds
        # In standard deviations of a gust's mean. The slower the trim, the longer a false alarm lingers.
        self.chance = np.sqrt(3 * np.log1p(trim_seconds))
        self.warming = self.filters.ignorance < _WARM_UP_STEPS
        self.noisy = plant.noise > 0
        # Exact positions are never predicted, so they need no memory.
        self.remembered = [index for index in range(OBSERVED) if self.noisy[index] or not 3 <= index < 6]
        states = len(self.remembered) + 2 * AXES + 3 + 4 * (self.ages - 1) + 3 * int(self.warming.any())
        self.wiring = Wiring(states)
        slots = iter(self.wiring.state)
        self.before = {index: next(slots) for index in self.remembered}
        self.gusts = [next(slots) for _ in range(AXES)]  # as shares of _MOST_PUSH
        self.trims = [next(slots) for _ in range(AXES)]  # as shares of _MOST_TRIM
        self.means = [next(slots) for _ in range(3)]  # of the gusts on u, v and w
        self.sent = [next(slots) for _ in range(4 * (self.ages - 1))]
        self.clock = list(slots)
        self.heading: Links = []
        self.next_means: list[int] = []

    def wire(self) -> Prototype:
        wiring = self.wiring
        sent = [wiring.node(self._deviation(OBSERVED + index, self.trims)) for index in range(4)] + self.sent
        state = [[(self.before[index], 1.0)] if index in self.before else [] for index in range(OBSERVED)]
        past = self._regulator_state(state, self.gusts, sent)
        clock = self._tick()

        surprises = [self._surprise(PUSHED[axis], self.trims, past, _MOST_PUSH) for axis in range(AXES)]
        gusts, trims = zip(*(self._learn(axis, surprises[axis], clock) for axis in range(AXES)), strict=True)
        self.heading = self._heading(list(trims))
        now = {}
        for axis, (index, surprise) in enumerate(zip(PUSHED, surprises, strict=True)):
            doubt = (1 - self.filters.value[axis]) * _MOST_PUSH
            measured = self._deviation(index, self.trims)
            now[index] = wiring.tunable([(surprise, -doubt)], measured) if doubt > 1e-3 else measured[0][0]
        now |= {index: self._follow(axis, list(trims), past) for axis, index in enumerate(INTEGRATED)}

        state = [[(now[index], 1.0)] for index in range(OBSERVED)]
        for index in INTEGRATED[:3]:
            state[index] = [(wiring.clip(state[index], _MOST_OFFSET), _MOST_OFFSET)]
        present = self._regulator_state(state, list(gusts), sent[:-4])
        outputs = [self._command(action, present, list(trims)) for action in range(4)]
        remembered = [now[index] for index in self.remembered]
        return wiring.prototype(
            outputs, [*remembered, *gusts, *trims, *self.next_means, *sent[:-4], *clock.next_state]
        )

    def _command(self, action: int, present: list[Links], trims: list[int]) -> int:
        """An action: its trim and the regulator's law, which may ask for only so much lean."""
        axis, row = TRIMS.index(OBSERVED + action), -self.gain[action]
        fixed = [(trims[axis], _MOST_TRIM[axis]), *_constant(self.plant.linear.trim[0, OBSERVED + action])]
        if action >= 2:
            return self.wiring.tunable(self._sum(row, present), fixed)
        # The law is split into one that holds a lean and the rest, which is then a request for lean.
        holding = -self.holding_gain[action]
        lean = max(TRIMS[:2], key=lambda index: abs(holding[index]))
        room = np.clip(_MOST_LEAN - np.abs(self.plant.trims[:, lean]).max(), *_LEAN_ROOM)
        most = abs(holding[lean]) * room
        request = self.wiring.tunable(self._sum((row - holding) / most, present), (), Activation.CLIP)
        return self.wiring.node([(request, most), *self._sum(holding, present), *fixed])

    @staticmethod
    def _regulator_state(observed: list[Links], gusts: list[int], sent: list[int]) -> list[Links]:
        return [*observed, *([(slot, _MOST_PUSH)] for slot in gusts), *([(slot, 1.0)] for slot in sent)]

    def _sum(self, row: Array, signals: list[Links], negligible: float = _NEGLIGIBLE) -> Links:
        """The links that matter of a row of coefficients on the regulator's state."""
        row = row.copy()
        row[OBSERVED:IN_TRANSIT] /= self.plant.gust_effects
        shares = np.abs(row) * self.typical[: len(row)]
        kept = np.flatnonzero(shares > negligible * np.linalg.norm(shares))
        return [link for index in kept for link in scaled(signals[index], row[index])]

    def _deviation(self, index: int, trims: list[int]) -> Links:
        """An input, less its trim."""
        links = [(FIRST_INPUT + index, 1.0), *_constant(-self.plant.linear.trim[0, index])]
        if index in TRIMS:
            links.append((trims[TRIMS.index(index)], -_MOST_TRIM[TRIMS.index(index)]))
        return links + scaled(self.heading, -1) if index == _QZ else links

    def _surprise(self, index: int, trims: list[int], past: list[Links], limit: float) -> int:
        """How far an observation is from its prediction, as a share of `limit`."""
        linear = self.plant.linear
        gusts = linear.gusts[0, index] * linear.gust_memory
        row = np.concatenate([linear.transition[0, index], gusts, linear.controls[0, :, index].ravel()])
        predicted = self._sum(-row, past, _NEGLIGIBLE / 2)
        return self.wiring.clip([*self._deviation(index, trims), *predicted], limit)

    def _learn(self, axis: int, surprise: int, clock: _Clock) -> tuple[int, int]:
        """An axis's new gust and trim."""
        wiring, filters = self.wiring, self.filters
        trim_gain = filters.trim[axis] * _MOST_PUSH / _MOST_TRIM[axis]
        trim = [(self.trims[axis], 1.0), (surprise, trim_gain)]
        memory = [(self.gusts[axis], float(self.plant.linear.gust_memory[0]))]
        gust = wiring.tunable([(surprise, filters.gust[axis])], memory, Activation.CLIP)
        lasting = self._lasting(axis, gust) if axis < len(self.means) else []
        as_trim = -_MOST_PUSH / (self.plant.trim_effects[axis] * _MOST_TRIM[axis])
        early: Links = []
        if self.warming[axis]:
            # While the trim is far less certain than any gust, a Kalman filter credits it with the first
            # push that it feels, and then with a share of each surprise that falls as 1 / time.
            steps = _WARM_UP_STEPS + filters.ignorance[axis]
            first = wiring.node(wiring.product([(gust, 1.0)], [(clock.pulse, 1.0)]))
            later = wiring.node(wiring.product([(surprise, 1.0)], [(clock.warmth, 1.0)]))
            early.append((first, _WARM_UP_STEPS / steps / (1 + 4 * self.caution)))
            early.append((later, trim_gain / as_trim / (self.steady_rate * steps)))
        if not early and not lasting:
            return gust, wiring.node(trim, Activation.CLIP)
        moved = wiring.tunable(early, lasting)  # from the gust to the trim
        gust = wiring.node([(gust, 1.0), (moved, -1.0)], Activation.CLIP)
        return gust, wiring.node([*trim, (moved, as_trim)], Activation.CLIP)

    def _lasting(self, axis: int, gust: int) -> Links:
        """What a gust's running mean has beyond the bounds of chance: a change in the wind or the lift."""
        bound = self.chance * self.filters.lasting[axis] * (_MEAN_RATE / 2) ** 0.5 / _MOST_PUSH
        mean = self.wiring.node([(self.means[axis], 1 - _MEAN_RATE), (gust, _MEAN_RATE / bound)])
        self.next_means.append(self.wiring.clip([(mean, 1.0)], 1))
        return scaled([(mean, bound), (self.next_means[-1], -bound)], _CHANGE_GAIN)

    def _follow(self, axis: int, trims: list[int], past: list[Links]) -> int:
        """The new estimate of a position or an attitude."""
        index = INTEGRATED[axis]
        measured = self._deviation(index, trims)
        if not self.noisy[index]:
            return self.wiring.node(measured) if len(measured) > 1 else measured[0][0]
        limit = _MOST_DRIFT[axis] + 4 * self.plant.noise[index]
        surprise = self._surprise(index, trims, past, limit)
        return self.wiring.tunable([(surprise, (self.filters.integrated[axis] - 1) * limit)], measured)

    def _heading(self, trims: list[int]) -> Links:
        """Turning a little into an unknown wind saves more lean than it costs: the qz that is best."""
        if not self.warming[:2].all():
            return []
        strays = self.plant.trims - self.plant.linear.trim
        pitch, roll = (strays[:, TRIMS[axis]] / _MOST_TRIM[axis] for axis in (0, 1))
        gains = np.linalg.lstsq(np.column_stack([pitch, pitch * roll]), strays[:, _QZ])[0]
        both = self.wiring.node(self.wiring.product([(trims[0], 1.0)], [(trims[1], 1.0)]))
        return [(self.wiring.tunable([(trims[0], gains[0]), (both, gains[1])]), 1.0)]

    def _tick(self) -> _Clock:
        if not self.clock:
            return _Clock(BIAS, BIAS, [])
        wiring, (elapsed, started, pulse) = self.wiring, self.clock
        warmth = wiring.clip([(BIAS, 1.0), (elapsed, -1.0)], 1)
        square = wiring.node([(warmth, 1.0)], Activation.SQUARE)
        later = wiring.tunable([(square, 1 / _WARM_UP_STEPS)], [(elapsed, 1.0)], Activation.CLIP)
        echo = [(pulse, 0.5 * (1 - self.filters.value[:2].mean()))]
        next_pulse = wiring.tunable(echo, [(BIAS, 1.0), (started, -1.0)], Activation.CLIP)
        return _Clock(warmth, pulse, [later, BIAS, next_pulse])


def _constant(value: float) -> Links:
    return [(BIAS, value)] if abs(value) > 1e-5 else []
