"""The physics linearised at its cheapest hover, and the Riccati equation. All of it works on batches."""

from typing import NamedTuple

import numpy as np

from hilkit.errors import InputError
from hilkit.kernel.jit import compiled
from hilkit.sim.fleet import parameter_table
from hilkit.sim.physics import body_of
from hilkit.sim.predict import advance
from hilkit.sim.rows import DEAD_BAND, GUST_MEMORY, GUST_SIZE
from hilkit.sim.step import SUBSTEPS, store_observation
from hilkit.sim.vehicle import SUBSTEP
from hilkit.state import HOVER_ACTION, MIN_QW, Array

# A point is an observation, an action and six gusts. The regulator's state is an observation, the last
# step's gusts and the commands in transit, the newest first.
OBSERVED, ACTION, GUST, POINT = 12, slice(12, 16), slice(16, 22), 22
ATTITUDE = slice(9, 12)
TRIMMED = slice(9, 16)  # attitude and action
PUSHED = [0, 1, 2, 6, 7, 8]  # the observations that the six gusts act on
IN_TRANSIT = OBSERVED + len(PUSHED)  # where the commands start in the regulator's state

_NUDGE = 1e-6
_MOST_ROUNDS = 40


class Linear(NamedTuple):
    """next observation = transition @ observation + Σ controls[age] @ action(age) + gusts @ gust,
    with observations and actions measured from the trim. Each field has the batch as its first axis."""

    trim: Array  # [16]: the observation, then the action
    transition: Array  # [12, 12]
    controls: Array  # [ages, 12, 4]: age 0 is the action chosen on this observation
    gusts: Array  # [12, 6]
    gust_memory: Array  # []
    gust_news: Array  # [6]: the standard deviation of what each step adds to the gusts


@compiled
def _step_around(parameters: Array, points: Array) -> Array:
    """Observations [N, 45, 12] one physics step after each point: nudged up, nudged down, and as it is."""
    after = np.empty((len(points), 2 * POINT + 1, OBSERVED))
    point = np.empty(POINT)
    for row in range(len(points)):
        for trial in range(2 * POINT + 1):
            for index in range(POINT):
                point[index] = points[row, index] + _NUDGE * ((trial == index) - (trial == POINT + index))
            body = advance(parameters[row], body_of(point, 0), point[12:16], point[16:], 0.0, SUBSTEP)
            store_observation(after[row, trial], 0, body)
    return after


def _trim(parameters: Array) -> tuple[Array, Array]:
    """The hover with the least cost, for which the heading is free, and one physics step's Jacobian there."""
    points = np.zeros((len(parameters), POINT))
    points[:, ACTION] = HOVER_ACTION
    cost = np.diag([1.0, 1, 1, 0, 0, 0, 0])
    # Lagrange's conditions for least attitude² with no acceleration, the constraints linearised each round.
    system = np.zeros((len(points), 13, 13))
    system[:, :7, :7] = cost
    for _ in range(_MOST_ROUNDS):
        after = _step_around(parameters, points)
        jacobian = (after[:, :POINT] - after[:, POINT:-1]).mT / (2 * _NUDGE)
        system[:, 7:, :7] = jacobian[:, PUSHED, TRIMMED]
        system[:, :7, 7:] = system[:, 7:, :7].mT
        errors = np.hstack([points[:, TRIMMED] @ cost, after[:, -1, PUSHED]])
        change = np.linalg.solve(system, errors[..., None])[:, :7, 0]
        points[:, TRIMMED] -= change
        points[:, ATTITUDE] = points[:, ATTITUDE].clip(-0.5, 0.5)
        if np.abs(change).max() < 1e-7:
            break
    if not np.square(points[:, ATTITUDE]).sum(axis=1).max() < 1 - MIN_QW**2:
        raise InputError("the vehicle cannot hover in this wind: it would have to lean more than 30°")
    if not np.abs(points[:, ACTION]).max() < 1:
        raise InputError("the vehicle cannot hover: it would need a command beyond ±1")
    return points[:, : ACTION.stop], jacobian


def linearise(episodes: Array) -> Linear:
    """One control step of each row of an episode table, as it is at the start and without its dead band."""
    parameters = parameter_table(episodes)
    parameters[:, DEAD_BAND] = 0
    try:
        trim, jacobian = _trim(parameters)
    except np.linalg.LinAlgError:
        raise InputError("the vehicle cannot hover: one of its controls has no effect") from None

    count = len(episodes)
    delays = np.round(episodes["latency"] / SUBSTEP).astype(int)
    ages = -(
        (np.arange(SUBSTEPS)[:, None] - delays) // SUBSTEPS
    )  # of the action that each physics step flies
    transition = np.broadcast_to(np.eye(OBSERVED), (count, OBSERVED, OBSERVED))
    controls = np.zeros((count, ages.max() + 1, OBSERVED, 4))
    gusts = np.zeros((count, OBSERVED, len(PUSHED)))
    for age in ages[::-1]:
        carried = transition @ jacobian
        controls[np.arange(count), age] += carried[..., ACTION]
        gusts += carried[..., GUST]
        transition = carried[..., :OBSERVED]
    memory = parameters[:, GUST_MEMORY]
    news = 2 * (1 - memory[:, None]) * parameters[:, GUST_SIZE : GUST_SIZE + len(PUSHED)]
    return Linear(trim, transition, controls, gusts, memory, news)


def regulator_model(linear: Linear) -> tuple[Array, Array, Array]:
    """How the regulator's state, the action and the gusts' standard normal draws each move that state."""
    count, ages = linear.controls.shape[:2]
    size = IN_TRANSIT + 4 * (ages - 1)
    gusted = np.zeros((count, size, len(PUSHED)))
    gusted[:, :OBSERVED] = linear.gusts
    gusted[:, OBSERVED:IN_TRANSIT] = np.eye(len(PUSHED))
    commanded = np.zeros((count, size, 4 * ages))
    commanded[:, :OBSERVED] = np.concatenate(linear.controls.swapaxes(0, 1), axis=-1)
    commanded[:, IN_TRANSIT:, :-4] = np.eye(size - IN_TRANSIT)
    transition = np.zeros((count, size, size))
    transition[:, :OBSERVED, :OBSERVED] = linear.transition
    transition[..., OBSERVED:IN_TRANSIT] = gusted * linear.gust_memory[:, None, None]
    transition[..., IN_TRANSIT:] = commanded[..., 4:]
    return transition, commanded[..., :4], gusted * linear.gust_news[:, None]


def riccati(transition: Array, control: Array, state_cost: Array, control_cost: Array) -> tuple[Array, Array]:
    """The cost-to-go P and the gain K, for action = -K state, by structure-preserving doubling."""
    reach = control @ np.linalg.solve(control_cost, control.mT)
    power, cost, identity = transition, state_cost, np.eye(transition.shape[-1])
    for _ in range(_MOST_ROUNDS):
        inverse = np.linalg.inv(identity + reach @ cost)
        carried = inverse @ power
        growth = power.mT @ cost @ carried
        reach = reach + power @ inverse @ reach @ power.mT
        power, cost = power @ carried, cost + growth
        if np.abs(power).max() < 1e-6:
            break
    return cost, np.linalg.solve(control_cost + control.mT @ cost @ control, control.mT @ cost @ transition)


def regulate(linear: Linear, effort: float = 1e-6, weights: Array | float = 1.0) -> tuple[Array, Array]:
    """The gain of the optimal regulator, and its expected cost a step above the trim's.

    `weights` are those of the squared observations in the cost.
    The benchmark does not charge for actions. `effort` charges each as that share of what it does at once.
    """
    transition, control, noise = regulator_model(linear)
    state_cost = np.diag(np.pad(weights * np.ones(OBSERVED), (0, transition.shape[-1] - OBSERVED)))
    charges = effort * np.square(linear.controls.sum(axis=1)).sum(axis=1)
    cost, gain = riccati(transition, control, state_cost, charges[..., None] * np.eye(4))
    return gain, (noise * (cost @ noise)).sum(axis=(1, 2))
