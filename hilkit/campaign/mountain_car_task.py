"""The Mountain Car of the MMLF framework, compiled, with its two drivers: a network and Sarsa(λ)."""

import math

import numpy as np

from hilkit.kernel.jit import compiled, inline
from hilkit.policy.forward import carry_state, run_nodes
from hilkit.policy.network import BIAS, FIRST_INPUT, Topology
from hilkit.state import Array

LEFT, GOAL, RIGHT = -1.2, 0.5, 0.6
MAX_SPEED = 0.07
ACTIONS = 3  # push left, coast, push right

TILINGS = 10
TILES = 9  # along each dimension
LEARNING_RATE = 0.5 / TILINGS  # α, shared among the tiles of a state
TRACE_DECAY = 0.95  # λ; the discount γ is 1
MMLF_TRACE = 14  # state-action pairs
_SHORTEST_TRACE = 1e-4  # textbook traces below this are dropped


def draw_starts(episodes: int, random: np.random.Generator) -> Array:
    """Positions and velocities [episodes, 2]."""
    return random.uniform((LEFT, -MAX_SPEED), (GOAL, MAX_SPEED), (episodes, 2))


@inline
def move(position: float, velocity: float, action: int) -> tuple[float, float]:
    velocity += 0.001 * (action - 1) - 0.0025 * math.cos(3 * position)
    velocity = min(max(velocity, -MAX_SPEED), MAX_SPEED)
    position = min(position + velocity, RIGHT)
    return (LEFT, 0.0) if position <= LEFT else (position, velocity)


@inline
def _scaled(position: float, velocity: float) -> tuple[float, float]:
    """The state within ±1."""
    return (2 * position - LEFT - RIGHT) / (RIGHT - LEFT), velocity / MAX_SPEED


@compiled
def drive(
    topology: Topology, weights: Array, position: float, velocity: float, limit: int
) -> tuple[int, float, float]:
    """A network takes the action of its largest output until the goal or the limit.

    Returns the steps that it took and where it left the car.
    """
    states = len(topology.next_state)
    values = np.zeros(FIRST_INPUT + topology.inputs + len(topology.activations) + 2 * states, np.float32)
    values[BIAS] = 1
    steps = 0
    while position < GOAL and steps < limit:
        values[FIRST_INPUT], values[FIRST_INPUT + 1] = _scaled(position, velocity)
        run_nodes(topology, weights, values)
        action = 0
        for output in range(1, ACTIONS):
            if values[topology.outputs[output]] > values[topology.outputs[action]]:
                action = output
        carry_state(topology, values)
        position, velocity = move(position, velocity, action)
        steps += 1
    return steps, position, velocity


@inline
def _find_tiles(position: float, velocity: float, offsets: Array, tiles: Array) -> None:
    """In each tiling, the index of the state's tile for the first action."""
    across, up = _scaled(position, velocity)
    for tiling in range(TILINGS):
        column = int((across + 1) / 2 * (TILES - 1) + offsets[tiling, 0])
        row = int((up + 1) / 2 * (TILES - 1) + offsets[tiling, 1])
        tiles[tiling] = ((tiling * TILES + column) * TILES + row) * ACTIONS


@inline
def _value(table: Array, tiles: Array, action: int) -> float:
    total = 0.0
    for tiling in range(TILINGS):
        total += table[tiles[tiling] + action]
    return total


@inline
def _choose(table: Array, tiles: Array, epsilon: float, random: np.random.Generator) -> int:
    """The ε-greedy action."""
    if epsilon > 0 and random.random() < epsilon:
        return int(random.random() * ACTIONS)
    best, highest = 0, -math.inf
    for action in range(ACTIONS):
        value = _value(table, tiles, action)
        if value > highest:
            best, highest = action, value
    return best


@inline
def _learn_by_replacing_traces(table: Array, visits: Array, step: int, error: float, last: Array) -> None:
    """Each tile learns once, by the age of its last visit, which `last` holds."""
    for tile in visits[step % len(visits)]:
        last[tile] = step
    change = LEARNING_RATE * error
    for visit in range(step, max(step - len(visits), -1), -1):
        for tile in visits[visit % len(visits)]:
            if last[tile] == visit:
                table[tile] += change
        change *= TRACE_DECAY


@inline
def _learn_by_mmlf_traces(table: Array, visits: Array, step: int, error: float, targets: Array) -> None:
    """Fix a target for each recent pair, then move each pair's tiles towards its target, oldest first."""
    count = min(step + 1, len(visits))
    for age in range(count):
        targets[age] = _value(table, visits[(step - age) % len(visits)], 0) + error
        error *= TRACE_DECAY
    for age in range(count - 1, -1, -1):
        tiles = visits[(step - age) % len(visits)]
        change = LEARNING_RATE * (targets[age] - _value(table, tiles, 0))
        for tile in tiles:
            table[tile] += change


@compiled
def sarsa(starts: Array, epsilon: float, mmlf_traces: bool, random: np.random.Generator) -> Array:
    """The steps of each episode, as Sarsa(λ) learns a CMAC from zero."""
    offsets = np.empty((TILINGS, 2))
    for tiling in range(TILINGS):
        offsets[tiling, 0], offsets[tiling, 1] = random.random(), random.random()
    table = np.zeros(TILINGS * TILES * TILES * ACTIONS)
    remembered = MMLF_TRACE if mmlf_traces else int(math.log(_SHORTEST_TRACE) / math.log(TRACE_DECAY))
    visits = np.zeros((remembered, TILINGS), np.int64)  # a ring of the tiles of recent state-action pairs
    tiles, last, targets = np.zeros(TILINGS, np.int64), np.zeros(len(table), np.int64), np.zeros(remembered)
    lengths = np.zeros(len(starts), np.int64)
    for episode in range(len(starts)):
        position, velocity = starts[episode, 0], starts[episode, 1]
        _find_tiles(position, velocity, offsets, tiles)
        action, step = _choose(table, tiles, epsilon, random), 0
        while position < GOAL:
            for tiling in range(TILINGS):
                visits[step % remembered, tiling] = tiles[tiling] + action
            error = -1 - _value(table, tiles, action)
            position, velocity = move(position, velocity, action)
            if position < GOAL:
                _find_tiles(position, velocity, offsets, tiles)
                action = _choose(table, tiles, epsilon, random)
                error += _value(table, tiles, action)
            if mmlf_traces:
                _learn_by_mmlf_traces(table, visits, step, error, targets)
            else:
                _learn_by_replacing_traces(table, visits, step, error, last)
            step += 1
        lengths[episode] = step
    return lengths
