"""An LQG controller for any vehicle model, as a small network.

Its filters follow the commands that were really sent, so it settles while another policy flies. Every
estimate of a gust or trim, every surprise and the offset from the target are clipped, so no input can wind
it up and a distant target is approached gently.
"""

import numpy as np

from hilkit.evolve.linear import IN_TRANSIT, OBSERVED, PUSHED
from hilkit.evolve.lqg_gains import (
    AXES,
    INTEGRATED,
    TRIM_SECONDS,
    TRIMS,
    Plant,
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

_QX, _QY, _QZ = 9, 10, 11
_NEGLIGIBLE = 0.02  # a link that adds less than this share of a sum is left out
_MOST_TRIM = (0.25, 0.25, 0.5, 0.5, 0.5, 0.5)  # how far each trim may stray from the model's
_MOST_PUSH = 0.5  # m/s or rad/s a step: the largest gust, and the largest surprise, that is believed
_MOST_DRIFT = (0.05,) * 3 + (0.005,) * 3  # the same for a surprise in position or attitude, noise aside
_MOST_OFFSET = 0.5  # m: a target further off is steered for as if it were this near
_WARM_UP_STEPS = 25  # the trims' extra gain has halved after these, and goes on falling as 1 / time


def design_lqg(model: VehicleModel, vehicles: Array | None = None) -> Network:
    """The optimal linear controller for a model; for an uncertain one, detuned as far as pays.

    `vehicles`, an episode table such as draws from a fit, takes the place of the model's ranges.
    """
    return lqg_prototype(model, vehicles).network


def lqg_prototype(
    model: VehicleModel, vehicles: Array | None = None, trim_seconds: float = TRIM_SECONDS
) -> Prototype:
    """`design_lqg`, with the regulator's and the filters' gains free."""
    plant = plant_of(sample_vehicles(model) if vehicles is None else vehicles)
    objective = Objective(model, 400, 1, vehicles)
    if not (objective.uncertain or model.dead_band):
        return _Circuit(plant, 0.0, trim_seconds).wire()
    designs = [_Circuit(plant, caution, trim_seconds).wire() for caution in _CAUTIONS]
    trial = objective.draw(64, np.random.default_rng(0))
    return min(designs, key=lambda design: objective.costs(design.network, trial)[0])


class _Circuit:
    """Wires one design. A signal is a list of links; the estimates are deviations from the trims."""

    def __init__(self, plant: Plant, caution: float, trim_seconds: float) -> None:
        self.plant = plant
        self.filters = kalman_filters(plant, caution, trim_seconds)
        self.gain = regulator_gain(plant, caution)
        self.ages = plant.linear.controls.shape[1]
        self.typical = typical_state(plant, self.ages)
        self.steady_rate = PERIOD / trim_seconds
        self.warming = self.filters.ignorance < _WARM_UP_STEPS
        self.noisy = plant.noise > 0
        # Exact positions are never predicted, so they need no memory.
        self.remembered = [index for index in range(OBSERVED) if self.noisy[index] or not 3 <= index < 6]
        states = len(self.remembered) + 2 * AXES + 4 * (self.ages - 1) + int(self.warming.any())
        self.wiring = Wiring(states)
        slots = iter(self.wiring.state)
        self.before = {index: next(slots) for index in self.remembered}
        self.gusts = [next(slots) for _ in range(AXES)]  # as shares of _MOST_PUSH
        self.trims = [next(slots) for _ in range(AXES)]  # as shares of _MOST_TRIM
        self.sent = [next(slots) for _ in range(4 * (self.ages - 1))]
        self.clock = list(slots)

    def wire(self) -> Prototype:
        wiring, trim = self.wiring, self.plant.linear.trim[0]
        sent = [wiring.node(self._deviation(OBSERVED + index, self.trims)) for index in range(4)] + self.sent
        state = [[(self.before[index], 1.0)] if index in self.before else [] for index in range(OBSERVED)]
        past = self._regulator_state(state, self.gusts, sent)
        warmth, clock = self._warm_up()

        surprises = [self._surprise(PUSHED[axis], self.trims, past, _MOST_PUSH) for axis in range(AXES)]
        gusts, trims = zip(*(self._learn(axis, surprises[axis], warmth) for axis in range(AXES)), strict=True)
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
        outputs = []
        for index, row in enumerate(self.gain, OBSERVED):
            axis = TRIMS.index(index)
            fixed = [(trims[axis], _MOST_TRIM[axis]), *_constant(trim[index])]
            outputs.append(wiring.tunable(self._sum(-row, present), fixed))
        remembered = [now[index] for index in self.remembered]
        return wiring.prototype(outputs, [*remembered, *gusts, *trims, *sent[:-4], *clock])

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
        return links

    def _surprise(self, index: int, trims: list[int], past: list[Links], limit: float) -> int:
        """How far an observation is from its prediction, as a share of `limit`."""
        linear = self.plant.linear
        gusts = linear.gusts[0, index] * linear.gust_memory
        row = np.concatenate([linear.transition[0, index], gusts, linear.controls[0, :, index].ravel()])
        predicted = self._sum(-row, past, _NEGLIGIBLE / 2)
        return self.wiring.clip([*self._deviation(index, trims), *predicted], limit)

    def _learn(self, axis: int, surprise: int, warmth: Links) -> tuple[int, int]:
        """An axis's new gust and trim."""
        trim_gain = self.filters.trim[axis] * _MOST_PUSH / _MOST_TRIM[axis]
        gust = [(self.gusts[axis], float(self.plant.linear.gust_memory[0]))]
        trim = [(self.trims[axis], 1.0), (surprise, trim_gain)]
        if self.warming[axis]:  # what the trim learns early is taken from the gust
            boost = 1 / (self.steady_rate * (_WARM_UP_STEPS + self.filters.ignorance[axis]))
            early = self.wiring.tunable(
                scaled(self.wiring.product([(surprise, 1.0)], warmth), boost * trim_gain)
            )
            trim.append((early, 1.0))
            gust.append((early, self.plant.trim_effects[axis] * _MOST_TRIM[axis] / _MOST_PUSH))
        new_gust = self.wiring.tunable([(surprise, self.filters.gust[axis])], gust, Activation.CLIP)
        return new_gust, self.wiring.node(trim, Activation.CLIP)

    def _follow(self, axis: int, trims: list[int], past: list[Links]) -> int:
        """The new estimate of a position or an attitude."""
        index = INTEGRATED[axis]
        measured = self._deviation(index, trims)
        if not self.noisy[index]:
            return self.wiring.node(measured) if len(measured) > 1 else measured[0][0]
        limit = _MOST_DRIFT[axis] + 4 * self.plant.noise[index]
        surprise = self._surprise(index, trims, past, limit)
        return self.wiring.tunable([(surprise, (self.filters.integrated[axis] - 1) * limit)], measured)

    def _warm_up(self) -> tuple[Links, list[int]]:
        """A signal that falls from 1 as 1 / time, which is how a Kalman gain falls, and the clock behind it."""
        if not self.clock:
            return [], []
        warmth = self.wiring.node([(BIAS, 1.0), (self.clock[0], -1.0)], Activation.CLIP)
        square = self.wiring.node([(warmth, 1.0)], Activation.SQUARE)
        return [(warmth, 1.0)], [self.wiring.clip([(self.clock[0], 1.0), (square, 1 / _WARM_UP_STEPS)], 1)]


def _constant(value: float) -> Links:
    return [(BIAS, value)] if abs(value) > 1e-5 else []
