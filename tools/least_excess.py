"""The cost above the floor that no controller can avoid unless it is told the wind. Prints Markdown.

python -m tools.least_excess
"""

import numpy as np

from hilkit.evolve.linear import IN_TRANSIT, OBSERVED, linearise, regulator_model, riccati
from hilkit.policy.policy import load_policy
from hilkit.sim.fleet import Fleet
from hilkit.sim.rollout import record
from hilkit.state import EPISODE_STEPS, Array
from tools.benchmark_evolve import FLOORS, header, in_winds, row

_STEPS = 40  # the start-up is over by then
_SETTLING = 3.0  # the weight of the last step's distance from the trim; more could only raise the bound
_NUDGE = 1e-6
_WIND_VARIANCE = 10**2 / 12  # of a uniform ±5 m/s


def start_up(winds: Array, told: bool) -> float:
    """The least mean cost of going from rest to each wind's trim, in the full physics without gusts.

    Gauss-Newton finds each wind's best actions. The first observation is the same in every wind, so a
    controller that is not `told` must use the same first action in all. After that it may know the wind.
    """
    episodes = in_winds(winds, 0)
    for axis in "uvwpqr":
        episodes[f"{axis}_gust"] = 0
    trims = linearise(episodes).trim[:, None, :OBSERVED]
    actions = record(load_policy("precise").network, episodes, _STEPS).actions.reshape(len(winds), -1)
    nudges = _NUDGE * np.eye(4 * _STEPS + 1, 4 * _STEPS, -1)
    for _ in range(5):
        fleet, states = Fleet(np.repeat(episodes, len(nudges)), np.float64), []
        for action in np.split(actions[:, None] + nudges, _STEPS, axis=-1):
            fleet.step(action)
            states.append(fleet.truth.reshape(len(winds), len(nudges), OBSERVED))
        errors = np.concatenate([*states, _SETTLING * (states[-1] - trims)], axis=-1)
        slopes = (errors[:, 1:] - errors[:, :1]) / _NUDGE
        inverse = np.linalg.inv(slopes @ slopes.mT + 1e-6 * np.eye(4 * _STEPS))
        change = -inverse @ slopes @ errors[:, 0, :, None]
        if not told:  # the cheapest correction that makes the first actions' changes equal
            stiffness = np.linalg.inv(inverse[:, :4, :4])
            shared = np.linalg.solve(stiffness.sum(axis=0), (stiffness @ change[:, :4]).sum(axis=0))
            change += inverse[:, :, :4] @ stiffness @ (shared - change[:, :4])
        actions += change[..., 0]
    return float(np.square(errors[:, 0]).sum(axis=1).mean() - _STEPS * np.square(trims).sum(axis=2).mean())


def in_gusts(winds: Array) -> tuple[float, float]:
    """On the floor's linear model: the cost of telling the wind from the gusts, and what the ends save.

    An action that is d from the regulator's costs d' B'PB d more, and the best estimate of the wind is a
    Kalman filter's. The floor overcharges the first steps, which have no gusts yet, and the last.
    """
    episodes = in_winds(winds, 0)
    linear = linearise(episodes)
    transition, control, noise = regulator_model(linear)
    weights, effort = np.diag(np.arange(IN_TRANSIT) < OBSERVED).astype(float), 1e-7 * np.eye(4)
    cost, gain = riccati(transition, control, weights, effort)

    learning = 0.0
    for axis, name in enumerate("uv"):
        drag, windier = episodes[f"{name}_drag"][0], episodes.copy()
        windier[f"wind_{name}"] += 1e-3
        shift = (linearise(windier).trim - linear.trim) / 1e-3
        mistaken = np.pad(-shift[:, :OBSERVED], ((0, 0), (0, IN_TRANSIT - OBSERVED)))
        mistaken[:, OBSERVED + axis] = drag  # the push that was felt is then put down to a gust
        slip = control @ (shift[:, OBSERVED:, None] - gain @ mistaken[..., None])
        evidence = 1 + (1 - linear.gust_memory[0]) ** 2 * np.arange(EPISODE_STEPS - 1)
        variances = 1 / (1 / _WIND_VARIANCE + evidence * (drag / linear.gust_news[0, axis]) ** 2)
        learning += (slip.mT @ cost @ slip).mean() * variances.sum()

    saving, ahead = 0.0, weights
    for _ in range(5 * _STEPS):
        saving += (noise * ((cost - ahead) @ noise)).sum() / len(winds)
        law = np.linalg.solve(effort + control.mT @ ahead @ control, control.mT @ ahead @ transition)
        ahead = weights + transition.mT @ ahead @ (transition - control @ law)
    return float(learning), float(saving)


if __name__ == "__main__":
    leaning, (learning, saving) = start_up(FLOORS, told=True), in_gusts(FLOORS)
    parts = {
        "leaning into a known wind": leaning,
        "a blind first action": start_up(FLOORS, told=False) - leaning,
        "telling the wind from the gusts": learning,
        "the episode's ends": -saving,
    }
    header("cause", "cost", "share of the floor")
    for cause, excess in {**parts, "all": sum(parts.values())}.items():
        row(cause, f"{excess:.2f}", f"{excess / FLOORS[:, 2].mean():.2%}")
