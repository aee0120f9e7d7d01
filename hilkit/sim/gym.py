"""The simulator as a Gymnasium environment. Importing this module registers `hilkit/Hover-v0`."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from hilkit.sim.conditions import choose_conditions, draw_episodes
from hilkit.sim.fleet import Fleet
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import ACTIONS, EPISODE_STEPS, OBSERVATION_LIMITS, Array

ENVIRONMENT = "hilkit/Hover-v0"


def _spaces() -> tuple[Box, Box]:
    limits = np.array(OBSERVATION_LIMITS, np.float32)
    return Box(-limits, limits), Box(-1.0, 1.0, (len(ACTIONS),))


def _running(fleet: Fleet | None) -> Fleet:
    if fleet is None:
        raise gymnasium.error.ResetNeeded("call reset before step")
    return fleet


class HoverEnv(gymnasium.Env[Array, Array]):
    """One helicopter. A crash terminates the episode, and step 6000 truncates it."""

    def __init__(
        self,
        conditions: str = "benchmark",
        vehicle: VehicleModel | None = None,
        wind: tuple[float, float] | None = None,
        latency: float | None = None,
        render_mode: None = None,
    ) -> None:
        self.model = choose_conditions(conditions, vehicle, wind, latency)
        self.observation_space, self.action_space = _spaces()
        self._fleet: Fleet | None = None
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._fleet, self._steps = Fleet(draw_episodes(self.model, 1, self.np_random)), 0
        return self._fleet.observations[0], {}

    def step(self, action: ArrayLike) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observation, _, reward, crashed = _running(self._fleet).step_one(action)
        self._steps += 1
        return observation, reward, crashed, self._steps >= EPISODE_STEPS, {}


class HoverVectorEnv(VectorEnv[Array, Array, Array]):
    """Many helicopters in one call of the kernel. An ended episode restarts on the next step."""

    metadata: ClassVar[dict[str, Any]] = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # type: ignore[misc]

    def __init__(self, num_envs: int, max_episode_steps: int = EPISODE_STEPS, **conditions: Any) -> None:
        self.model = HoverEnv(**conditions).model
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = _spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._longest = max_episode_steps
        self._fleet: Fleet | None = None
        self._ended = np.zeros(num_envs, bool)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "reset_mask" in options:
            self._restart(np.asarray(options["reset_mask"], bool))
        else:
            self._fleet = Fleet(draw_episodes(self.model, self.num_envs, self.np_random))
            self._ended[:] = False
        return _running(self._fleet).observations.copy(), {}

    def _restart(self, which: Array) -> None:
        if count := int(which.sum()):
            _running(self._fleet).restart(which, draw_episodes(self.model, count, self.np_random))
            self._ended = self._ended & ~which

    def step(self, actions: ArrayLike) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        fleet = _running(self._fleet)
        fleet.step(actions)
        self._restart(self._ended)
        crashed, timed_out = fleet.crashed, fleet.steps >= self._longest
        self._ended = crashed | timed_out
        return fleet.observations, fleet.rewards.astype(np.float64), crashed, timed_out, {}


gymnasium.register(
    ENVIRONMENT,
    entry_point="hilkit.sim.gym:HoverEnv",
    vector_entry_point="hilkit.sim.gym:HoverVectorEnv",
    max_episode_steps=EPISODE_STEPS,
)
