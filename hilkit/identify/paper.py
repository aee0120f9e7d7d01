"""The three ways of learning a model in Koppejan and Whiteson (2009, section 5).

They take the gusts to be white and the latency to be the reference's, so under feedback their complete
models are biased. They are here to be compared with.

The evolutionary two fit many cases at once, one run of the optimiser each. A case is the list of flights
from which one model is to be learned.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from hilkit.errors import InputError, RunError
from hilkit.identify.axis import AXES, HORIZONTAL
from hilkit.identify.belief import BIASES, DRAG_BOUNDS, DRAGS, GAINS, GUSTS, LIMITS, OWNED, WINDS
from hilkit.identify.fit import fit, usable_tables
from hilkit.identify.one_step import OneStep
from hilkit.identify.response import predict_response, r_squared
from hilkit.identify.result import METHODS, SENSORS, Fit, Parameter, Verdict
from hilkit.identify.samples import halves
from hilkit.logs.table import FlightTable
from hilkit.policy.network import Network
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.predict import parameter_vector
from hilkit.sim.rollout import rollout
from hilkit.sim.rows import ROW
from hilkit.sim.vehicle import PARAMETERS, TEMPEST, VehicleModel
from hilkit.state import EPISODE_STEPS, OBSERVATIONS, PERIOD, Array, reward

ONE_STEP_EVALUATIONS, REWARD_EVALUATIONS = 10_000, 2_000  # the most that a run takes

# A genome of zeros is the reference in still air. A gene is the logarithm of a factor on a drag or gain,
# or else is added, in units that make the paper's mutation of 0.8 a large but flyable step.
_FACTORS = (*DRAGS, *GAINS[HORIZONTAL:])
_WIND_GENES = dict.fromkeys(WINDS, 2.0)
_GENES = {
    "wind": _WIND_GENES,
    "complete": _WIND_GENES | dict.fromkeys(BIASES[HORIZONTAL:], 0.02) | dict.fromkeys(_FACTORS, 0.3),
}

Case = Sequence[FlightTable]
Progress = Callable[[float], None]


class Optimiser(Protocol):
    """Independent runs that minimise positive costs, such as `evolve.steady_state.SteadyState`."""

    active: Array  # the runs that `ask` gives a candidate for
    champions: Array  # [runs, genes]

    def ask(self) -> Array: ...

    def tell(self, costs: Array, /) -> None: ...


Search = Callable[[Array, int], Optimiser]  # makes one from a prototype [genes] and a count of runs


def _evolve(
    costs_of: Callable[[Array, Array], Array],
    errors: Sequence[OneStep],
    kind: str,
    search: Search,
    reference: VehicleModel,
    evaluations: int,
    progress: Progress | None,
) -> list[VehicleModel]:
    """Minimise `costs_of(parameter vectors, runs)`."""
    genes, start = _GENES[kind], parameter_vector(reference.fixing(wind_u=0.0, wind_v=0.0))
    rows, units = [ROW[name] for name in genes], np.array(list(genes.values()))
    factors, (low, high) = np.isin(list(genes), _FACTORS), LIMITS[rows].T
    high = np.minimum(high, np.where(np.isin(list(genes), DRAGS), DRAG_BOUNDS[1], np.inf))

    def decode(genomes: Array) -> Array:
        vehicles, steps = np.tile(start, (len(genomes), 1)), genomes * units
        vehicles[:, rows] = np.where(factors, start[rows] * np.exp(steps), start[rows] + steps).clip(
            low, high
        )
        return vehicles

    optimiser = search(np.zeros(len(genes)), len(errors))
    for evaluation in range(evaluations):
        if not len(optimiser.active):
            break
        optimiser.tell(costs_of(decode(optimiser.ask()), optimiser.active))
        if progress:
            progress(evaluation / evaluations)
    return [
        error.with_gusts(reference.fixing(**dict(zip(genes, vehicle[rows].tolist(), strict=True))))
        for error, vehicle in zip(errors, decode(optimiser.champions), strict=True)
    ]


def regress(tables: Case, kind: str = "complete", reference: VehicleModel = TEMPEST) -> VehicleModel:
    """Linear regression on the one-step error: the paper's LR."""
    return OneStep(tables, reference, kind == "complete").regress()


def evolve_on_one_step(
    cases: Sequence[Case],
    kind: str,
    search: Search,
    reference: VehicleModel = TEMPEST,
    evaluations: int = ONE_STEP_EVALUATIONS,
    progress: Progress | None = None,
) -> list[VehicleModel]:
    """Evolution on the error in the next observation: the paper's EC-MENO."""
    errors = [OneStep(case, reference, kind == "complete") for case in cases]

    def costs_of(vehicles: Array, runs: Array) -> Array:
        return np.array([errors[run].cost(vehicle) for vehicle, run in zip(vehicles, runs, strict=True)])

    return _evolve(costs_of, errors, kind, search, reference, evaluations, progress)


def _flown_rewards(table: FlightTable) -> Array:
    if abs(table.period / PERIOD - 1) > 0.01 or set(table.missing) & set(OBSERVATIONS):
        raise RunError("the reward method needs a 10 Hz log of all twelve observations, flown from rest")
    return reward(table.observations[table.segments[0]][1 : EPISODE_STEPS + 1])


def evolve_on_reward(
    cases: Sequence[Case],
    policies: Sequence[Network],
    kind: str,
    search: Search,
    reference: VehicleModel = TEMPEST,
    evaluations: int = REWARD_EVALUATIONS,
    progress: Progress | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> list[VehicleModel]:
    """Evolution on the error in the predicted return: the paper's EC-MER.

    In every case, flight i was flown from rest by `policies[i]`, without excitation. Each candidate flies
    them again in the reference's gusts. One flight gives one number, so even the wind needs several.
    """
    if any(len(case) != len(policies) for case in cases):
        raise InputError("the reward method needs the policy that flew each log: one for all, or one each")
    rewards = [[_flown_rewards(table) for table in case] for case in cases]
    steps = min(len(flight) for case in rewards for flight in case)
    returns = np.array([[flight[:steps].sum() for flight in case] for case in rewards])
    gusts = draw_episodes(TEMPEST, len(policies), seed)
    # Policies that differ only in their weights fly side by side.
    families: dict[bytes, list[int]] = {}
    for number, policy in enumerate(policies):
        structure = b"|".join(np.asarray(part).tobytes() for part in policy.topology)
        families.setdefault(structure, []).append(number)

    def costs_of(vehicles: Array, runs: Array) -> Array:
        costs = np.zeros(len(runs))
        for numbers in families.values():
            episodes = np.tile(gusts[numbers], len(runs))
            # An episode's row is its parameter vector, then its seed.
            episodes.view(float).reshape(len(runs), len(numbers), -1)[..., : len(PARAMETERS)] = vehicles[
                :, None
            ]
            weights = np.tile([policies[number].weights for number in numbers], (len(runs), 1))
            flown = rollout(policies[numbers[0]], episodes, weights=weights, steps=steps, threads=threads)
            costs += abs(flown.returns.reshape(len(runs), -1) - returns[runs][:, numbers]).sum(axis=1)
        return costs / len(policies)

    errors = [OneStep(case, reference, kind == "complete") for case in cases]
    return _evolve(costs_of, errors, kind, search, reference, evaluations, progress)


def _judged(default: Fit, model: VehicleModel, method: str, held_out: dict[str, float]) -> Fit:
    """The methods give no intervals, so each value is held against the default fit's."""
    parameters, axes = {}, {}
    for name, known in default.parameters.items():
        value, slack = getattr(model, name), (known.high - known.low) / 2
        slack = max(slack, 0.1 * abs(known.value)) if name not in WINDS else slack
        estimated = name in (*_GENES[default.kind], *GUSTS)
        agrees = estimated and known.identified and known.low - slack <= value <= known.high + slack
        parameters[name] = Parameter.around(value, (known.low, known.high), agrees)
    for axis, verdict in default.axes.items():
        names = [
            name for name in OWNED[AXES.index(axis)] if name in (*_FACTORS, *WINDS) and name in parameters
        ]
        biased = [
            name for name in names if default.parameters[name].identified and not parameters[name].identified
        ]
        reason = f"this method is biased here, in {', '.join(biased)}" if biased else verdict.reason
        sound = verdict.identified and not biased
        axes[axis] = Verdict(sound, "" if sound else reason, held_out.get(axis, np.nan))
    doubted = [name for name, parameter in parameters.items() if not parameter.identified]
    untouched = SENSORS if default.kind == "complete" else set(default.model.assumed) - set(WINDS)
    assumed = tuple(name for name in PARAMETERS if name in (*doubted, *untouched))
    model, wind = replace(model, name=default.model.name, assumed=assumed), (model.wind_u, model.wind_v)
    notes = ("intervals are the default method's, stretched to hold this method's values",)
    return Fit(
        default.kind,
        model,
        wind,
        (wind,) * len(default.winds),
        parameters,
        axes,
        method,
        default.seconds,
        notes,
    )


def fit_as_paper(
    tables: FlightTable | Case,
    kind: str,
    method: str,
    *,
    search: Search | None = None,
    policies: Sequence[Network] = (),
    reference: VehicleModel = TEMPEST,
    windows: Sequence[tuple[float, float]] = (),
    progress: Progress | None = None,
) -> Fit:
    """Like `fit.fit`, by one of the paper's methods. The evolutionary ones need `search`."""
    if method not in METHODS[1:]:
        raise InputError(f"the paper has no method named {method!r}; choose {', '.join(METHODS[1:])}")
    default, usable = fit(tables, kind, reference=reference, windows=windows), usable_tables(tables, windows)
    parts = list(zip(*map(halves, usable), strict=True))
    if method == "regression":
        model, *by_half = (regress(case, kind, reference) for case in (usable, *parts))
    elif search is None:
        raise InputError(f"the {method} method needs an optimiser")
    elif method == "one-step":
        model, *by_half = evolve_on_one_step([usable, *parts], kind, search, reference, progress=progress)
    elif windows:
        raise InputError("the reward method flies each log again from its start, so it takes no window")
    else:
        flown = [*policies] * len(usable) if len(policies) == 1 else policies
        model, *by_half = evolve_on_reward([usable], flown, kind, search, reference, progress=progress)
    responses = [
        predict_response(table, half)
        for half, part in zip(by_half, parts[::-1], strict=False)
        for table in part
    ]
    return _judged(default, model, method, r_squared(responses) if responses else {})
