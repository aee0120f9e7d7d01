"""A batch of helicopters in mid-episode. A single helicopter is a fleet of one."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hilkit.kernel.jit import compiled, inline, lean
from hilkit.kernel.lanes import (
    LANES,
    align_stack,
    any_lane,
    empty_blocks,
    from_blocks,
    load,
    load_words,
    store_words,
    to_blocks,
)
from hilkit.kernel.random import GENERATOR_ROWS
from hilkit.kernel.vectors import load3, store3
from hilkit.policy.forward import value_blocks
from hilkit.policy.network import FIRST_INPUT, POLICY_INPUTS, Network, Topology
from hilkit.sim import rows
from hilkit.sim.conditions import EPISODE
from hilkit.sim.physics import load4
from hilkit.sim.step import gust_draws, policy_action, sense, start_lane, step, traits_of
from hilkit.state import ACTIONS, EPISODE_STEPS, Array

_LEG = 100  # steps whose gusts are drawn at once


@compiled
def _start(blocks: Array, indices: Array, parameters: Array, seeds: Array, horizon: int) -> None:
    """Start new episodes in some lanes, and give them their first observation."""
    scratch = np.zeros((rows.ROWS, LANES), blocks.dtype)
    for first in range(0, len(indices), LANES):
        count = min(LANES, len(indices) - first)
        for lane in range(count):
            start_lane(scratch, lane, parameters[first + lane], seeds[first + lane], horizon)
        sense(scratch, traits_of(scratch))
        for lane in range(count):
            _copy_lane(scratch, lane, blocks[indices[first + lane] // LANES], indices[first + lane] % LANES)


@inline
def _copy_lane(source: Array, source_lane: int, target: Array, target_lane: int) -> None:
    for row in range(rows.GUST_GENERATOR):
        target[row, target_lane] = source[row, source_lane]
    source_words, target_words = source.view(np.uint32), target.view(np.uint32)
    for row in range(rows.GUST_GENERATOR, rows.ROWS):
        target_words[row, target_lane] = source_words[row, source_lane]


@compiled
def _step(blocks: Array, actions: Array, draws: Array, results: Array) -> None:
    """Step every block, and copy the rows from TRUTH to CRASHED into `results` [N, rows]."""
    given = np.zeros((10, LANES), blocks.dtype)
    for index in range(len(blocks)):
        block, first = blocks[index], index * LANES
        for lane in range(LANES):
            helicopter = min(first + lane, len(actions) - 1)
            for row in range(4):
                given[row, lane] = actions[helicopter, row]
            for row in range(draws.shape[1]):
                given[4 + row, lane] = draws[helicopter, row]
        normals = (load3(given, 4), load3(given, 7)) if draws.shape[1] else gust_draws(block)
        step(block, traits_of(block), load4(given, 0), normals)
        for lane in range(min(LANES, len(actions) - first)):
            for row in range(results.shape[1]):
                results[first + lane, row] = block[rows.TRUTH + row, lane]


@lean
def _draw_ahead(block: Array, draws: Array, steps: int, memo: Array) -> None:
    """Fill `draws` for some steps, unless the last block's generator stood where this one's does, as under
    common random numbers. `memo` holds that generator before and after."""
    generator = block[rows.GUST_GENERATOR : rows.NOISE_GENERATOR].view(np.uint32)
    same = True
    for row in range(GENERATOR_ROWS):
        for lane in range(LANES):
            same &= memo[0, row, lane] == generator[row, lane]
    if same:
        for row in range(GENERATOR_ROWS):
            store_words(block, rows.GUST_GENERATOR + row, load_words(memo[1], row))
        return
    for row in range(GENERATOR_ROWS):
        store_words(memo[0], row, load_words(block, rows.GUST_GENERATOR + row))
    for index in range(steps):
        linear, angular = gust_draws(block)
        store3(draws, 6 * index, linear)
        store3(draws, 6 * index + 3, angular)
    for row in range(GENERATOR_ROWS):
        store_words(memo[1], row, load_words(block, rows.GUST_GENERATOR + row))


@lean
def _fly_block(
    block: Array, topology: Topology, weights: Array, values: Array, draws: Array, steps: int
) -> None:
    traits = traits_of(block)
    for index in range(steps):
        action = policy_action(block, topology, weights, values)
        step(block, traits, action, (load3(draws, 6 * index), load3(draws, 6 * index + 3)))


@compiled
def _fly(blocks: Array, topology: Topology, weights: Array, values: Array, draws: Array, steps: int) -> None:
    align_stack()
    for done in range(0, steps, _LEG):
        leg, memo = min(_LEG, steps - done), np.zeros((2, GENERATOR_ROWS, LANES), np.uint32)
        for index in range(len(blocks)):
            if any_lane(load(blocks[index], rows.CRASHED) == 0):
                _draw_ahead(blocks[index], draws, leg, memo)
                _fly_block(blocks[index], topology, weights[index % len(weights)], values[index], draws, leg)


def parameter_table(episodes: Array) -> Array:
    """An episode table's parameters as plain floats [N, parameters]."""
    if episodes.dtype != EPISODE or episodes.ndim != 1 or not len(episodes):
        raise ValueError("episodes must be a table from draw_episodes with at least one row")
    return np.ascontiguousarray(episodes).view(np.float64).reshape(len(episodes), -1)[:, :-1].copy()


class Fleet:
    """One helicopter for each row of an episode table. A crash is charged up to step `horizon`."""

    def __init__(self, episodes: Array, dtype: DTypeLike = np.float32, horizon: int = EPISODE_STEPS) -> None:
        self.count = len(episodes)
        self.horizon = horizon
        self.blocks = empty_blocks(-(-self.count // LANES), rows.ROWS, dtype)
        self._no_draws = np.empty((self.count, 0))
        self._results: Array | None = None
        self._memory: tuple[Topology, Array] | None = None
        self.restart(np.arange(self.count), episodes)
        spare = self.count % LANES or LANES
        self.blocks[-1, rows.CRASHED, spare:] = 1

    def restart(self, indices: ArrayLike, episodes: Array) -> None:
        """Give some helicopters new episodes."""
        chosen = np.arange(self.count)[np.asarray(indices)]
        if len(chosen) != len(episodes):
            raise ValueError("there must be one episode for each index")
        _start(self.blocks, chosen, parameter_table(episodes), episodes["seed"].copy(), self.horizon)
        if self._memory is not None:
            self._memory[1][chosen // LANES, FIRST_INPUT:, chosen % LANES] = 0
        self._results = None

    def set(self, name: str, values: ArrayLike) -> None:
        """Change a vehicle parameter in mid-flight, to one value or to one for each helicopter."""
        column = np.broadcast_to(values, self.count)[:, None]
        self.blocks[:, rows.ROW[name]] = to_blocks(column, self.blocks.dtype)[:, 0]

    def step(self, actions: ArrayLike, draws: ArrayLike | None = None) -> None:
        """Fly one control step on actions [N, 4]. `draws` [N, 6] replaces the gusts' normal draws."""
        commands = np.ascontiguousarray(actions, np.float64).reshape(self.count, len(ACTIONS))
        normals = self._no_draws if draws is None else np.array(draws, np.float64).reshape(self.count, 6)
        self._results = np.empty((self.count, rows.GUST_GENERATOR - rows.TRUTH), self.blocks.dtype)
        _step(self.blocks, commands, normals, self._results)

    def step_one(self, action: ArrayLike) -> tuple[Array, Array, float, bool]:
        """Step a fleet of one. Returns its observation, its truth, the reward and whether it has crashed."""
        self.step(action)
        results = self._read(rows.TRUTH, rows.GUST_GENERATOR - rows.TRUTH)[0]
        reward, crashed = results.item(rows.REWARD - rows.TRUTH), results.item(rows.CRASHED - rows.TRUTH)
        return results[12:24], results[:12], reward, crashed > 0

    def fly(self, network: Network, steps: int, weights: Array | None = None) -> None:
        """Let a policy fly, with its own weights or with a row of `weights` [N, links] for each helicopter.

        The policy's state carries on from the last call if that had the same topology.
        """
        topology, dtype = network.topology, self.blocks.dtype
        if topology.inputs != POLICY_INPUTS or len(topology.outputs) != len(ACTIONS):
            raise ValueError(f"a policy has {POLICY_INPUTS} inputs and {len(ACTIONS)} outputs")
        if weights is not None and weights.shape != (self.count, len(network.weights)):
            raise ValueError(f"weights must have the shape {(self.count, len(network.weights))}")
        if self._memory is None or self._memory[0] is not topology:
            self._memory = (topology, value_blocks(topology, len(self.blocks), dtype))
        lanes = network.weights[None].astype(dtype) if weights is None else to_blocks(weights, dtype)
        _fly(self.blocks, topology, lanes, self._memory[1], empty_blocks(1, 6 * _LEG, dtype)[0], steps)
        self._results = None

    def _read(self, row: int, count: int = 1) -> Array:
        if self._results is None:
            return from_blocks(self.blocks[:, row : row + count], self.count)
        return self._results[:, row - rows.TRUTH : row - rows.TRUTH + count]

    @property
    def observations(self) -> Array:
        """[N, 12], as the sensors report them."""
        return self._read(rows.OBSERVATION, 12)

    @property
    def truth(self) -> Array:
        """[N, 12], exact and unclipped."""
        return self._read(rows.TRUTH, 12)

    @property
    def rewards(self) -> Array:
        """[N], of the last step."""
        return self._read(rows.REWARD)[:, 0]

    @property
    def returns(self) -> Array:
        return self._read(rows.RETURN)[:, 0].astype(np.float64)

    @property
    def steps(self) -> Array:
        """[N]: steps flown, the one that crashed included."""
        return self._read(rows.STEPS)[:, 0].astype(np.int64)

    @property
    def crashed(self) -> Array:
        return self._read(rows.CRASHED)[:, 0] > 0
