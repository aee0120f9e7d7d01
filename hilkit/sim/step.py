"""One control step of a block of helicopters: latency, weather, physics, sensors and reward."""

from typing import NamedTuple

from hilkit.kernel.jit import lean
from hilkit.kernel.lanes import Value, any_lane, like, load, nearest_whole, store, where
from hilkit.kernel.maths import clip, maximum, minimum, sine
from hilkit.kernel.random import seed_lane, six_normals
from hilkit.kernel.vectors import Vector, dot, load3, plus, scaled, store3, where3
from hilkit.policy.forward import carry_state, run_nodes
from hilkit.policy.network import FIRST_INPUT, Topology
from hilkit.sim import rows
from hilkit.sim.physics import (
    Action,
    Body,
    Push,
    drag_of,
    load4,
    load_body,
    normalised,
    observation_of,
    push_of,
    store4,
    store_body,
    substep,
)
from hilkit.sim.vehicle import SUBSTEP
from hilkit.state import (
    CRASH_STEP_COST,
    HOVER_ACTION,
    MIN_QW,
    OBSERVATION_LIMITS,
    PERIOD,
    POSITION_LIMIT,
    RATE_LIMIT,
    SPEED_LIMIT,
    Array,
)

SUBSTEPS = round(PERIOD / SUBSTEP)


class Traits(NamedTuple):
    """What any lane of a block needs. The work for the rest is skipped."""

    delayed: bool
    noisy: bool
    wavy: bool  # the wind is sinusoidal


class Peaks(NamedTuple):
    """The extremes that a control step passed through."""

    speed: Value
    distance: Value
    rate: Value
    upright: Value  # the least qw, which starts at 1


@lean
def traits_of(block: Array) -> Traits:
    noise = load4(block, rows.SENSOR_NOISE)
    waves = abs(load(block, rows.WIND_AMPLITUDE)) + abs(load(block, rows.WIND_AMPLITUDE + 1))
    noisy = any_lane(noise[0] + noise[1] + noise[2] + noise[3] > 0)
    return Traits(any_lane(load(block, rows.LATENCY) > 0), noisy, any_lane(waves > 0))


@lean
def start_lane(block: Array, lane: int, parameters: Array, seed: int, horizon: int) -> None:
    """Put one lane at rest, level, at the origin, with the hover trim in transit."""
    for row in range(rows.GUST_GENERATOR):
        block[row, lane] = parameters[row] if row < rows.BODY else 0.0
    block[rows.BODY + 12, lane] = 1.0
    block[rows.HORIZON, lane] = horizon
    for row in range(4 * rows.REMEMBERED_ACTIONS):
        block[rows.SENT + row, lane] = HOVER_ACTION[row % 4]
    seed_lane(block, rows.GUST_GENERATOR, lane, seed, 0)
    seed_lane(block, rows.NOISE_GENERATOR, lane, seed, 1)


@lean
def gust_draws(block: Array) -> tuple[Vector, Vector]:
    return six_normals(block, rows.GUST_GENERATOR, load(block, rows.GUSTS))


@lean
def blow_gusts(block: Array, draws: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    """Update the gusts with six standard normal draws, and return them."""
    memory = load(block, rows.GUST_MEMORY)
    fresh = 2 * (1 - memory)
    for half, three in enumerate(draws):
        row, size = rows.GUSTS + 3 * half, scaled(fresh, load3(block, rows.GUST_SIZE + 3 * half))
        added = (size[0] * three[0], size[1] * three[1], size[2] * three[2])
        store3(block, row, plus(scaled(memory, load3(block, row)), added))
    return load3(block, rows.GUSTS), load3(block, rows.GUSTS + 3)


@lean
def _has_come(parameters: Array, row: int, time: Value) -> Value:
    return time + SUBSTEP / 2 > load(parameters, row)


@lean
def lift_at(parameters: Array, time: Value) -> Value:
    return where(_has_come(parameters, rows.LIFT_LOSS_TIME, time), 1 - load(parameters, rows.LIFT_LOSS), 1.0)


@lean
def steady_wind_at(parameters: Array, time: Value) -> tuple[Value, Value]:
    stepped = _has_come(parameters, rows.WIND_STEP_TIME, time)
    return (
        load(parameters, rows.WIND) + where(stepped, load(parameters, rows.WIND_STEP), 0.0),
        load(parameters, rows.WIND + 1) + where(stepped, load(parameters, rows.WIND_STEP + 1), 0.0),
    )


@lean
def _wave_at(parameters: Array, axis: int, time: Value) -> Value:
    turns = load(parameters, rows.WIND_FREQUENCY + axis) * time + load(parameters, rows.WIND_PHASE + axis)
    return load(parameters, rows.WIND_AMPLITUDE + axis) * sine(turns)


@lean
def with_waves(parameters: Array, steady: tuple[Value, Value], time: Value) -> tuple[Value, Value]:
    return steady[0] + _wave_at(parameters, 0, time), steady[1] + _wave_at(parameters, 1, time)


@lean
def _where4(condition: Value, chosen: Action, otherwise: Action) -> Action:
    return (*where3(condition, chosen[:3], otherwise[:3]), where(condition, chosen[3], otherwise[3]))


@lean
def _arriving(block: Array) -> tuple[Action, Action, Value]:
    """The command that acts at first in this step, the one that follows it, and the physics step at
    which it does."""
    delay = nearest_whole(load(block, rows.LATENCY) * (1 / SUBSTEP))
    early, late, switch = load4(block, rows.SENT + 4), load4(block, rows.SENT), delay
    for age in range(1, rows.REMEMBERED_ACTIONS - 1):
        older = delay >= age * SUBSTEPS
        if not any_lane(older):
            break
        late = _where4(older, early, late)
        early = _where4(older, load4(block, rows.SENT + 4 * (age + 1)), early)
        switch = where(older, switch - SUBSTEPS, switch)
    return early, late, switch


@lean
def _peak(so_far: Value, vector: Vector) -> Value:
    return maximum(maximum(abs(vector[0]), abs(vector[1])), maximum(abs(vector[2]), so_far))


@lean
def _least_upright(so_far: Value, body: Body) -> Value:
    return minimum(body.attitude[3], so_far)


@lean
def _with_peaks(peaks: Peaks, body: Body) -> Peaks:
    speed, distance = _peak(peaks.speed, body.velocity), _peak(peaks.distance, body.position)
    return Peaks(speed, distance, _peak(peaks.rate, body.rates), _least_upright(peaks.upright, body))


@lean
def move(block: Array, traits: Traits, action: Action, gusts: tuple[Vector, Vector]) -> tuple[Body, Peaks]:
    """Send a command and fly for one control period. The caller stores the body."""
    for row in range(4 * (rows.REMEMBERED_ACTIONS - 1) if traits.delayed else 0, 0, -4):
        store4(block, rows.SENT + row, load4(block, rows.SENT + row - 4))
    store4(block, rows.SENT, (clip(action[0], 1), clip(action[1], 1), clip(action[2], 1), clip(action[3], 1)))

    time = load(block, rows.STEPS) * PERIOD
    lift, steady, drag = lift_at(block, time), steady_wind_at(block, time), drag_of(block, SUBSTEP)
    body = load_body(block, rows.BODY)
    zero = like(0.0, time)
    peaks = Peaks(zero, zero, zero, zero + 1)
    near_edge = any_lane(_peak(zero, body.position) > POSITION_LIMIT - 2 * SPEED_LIMIT * PERIOD)
    if traits.delayed or traits.wavy or near_edge:
        first, second, switch = _arriving(block)
        early, late = (
            push_of(block, first, gusts, lift, SUBSTEP),
            push_of(block, second, gusts, lift, SUBSTEP),
        )
        for index in range(SUBSTEPS):
            waiting = switch > index
            push = Push(
                where3(waiting, early.velocity, late.velocity), where3(waiting, early.rates, late.rates)
            )
            wind = with_waves(block, steady, time + index * SUBSTEP) if traits.wavy else steady
            body = substep(body, push, drag, wind, SUBSTEP)
            peaks = _with_peaks(peaks, body)
    else:
        # The edge is out of reach, and under a steady push the rates peak at one end of the step.
        push = push_of(block, load4(block, rows.SENT), gusts, lift, SUBSTEP)
        for _ in range(SUBSTEPS):
            body = substep(body, push, drag, steady, SUBSTEP)
            peaks = Peaks(_peak(peaks.speed, body.velocity), zero, zero, _least_upright(peaks.upright, body))
    body = Body(body.position, body.velocity, body.rates, normalised(body.attitude))
    return body, _with_peaks(peaks, body)


@lean
def store_observation(array: Array, row: int, body: Body) -> Value:
    """Write a body's exact observation, and return its cost."""
    velocity, position, rates, attitude = observation_of(body)
    store3(array, row, velocity)
    store3(array, row + 3, position)
    store3(array, row + 6, rates)
    store3(array, row + 9, attitude)
    return dot(velocity, velocity) + dot(position, position) + dot(rates, rates) + dot(attitude, attitude)


@lean
def sense(block: Array, traits: Traits) -> None:
    """Turn the truth into what the sensors report."""
    source = rows.OBSERVATION if traits.noisy else rows.TRUTH
    for half in range(2 if traits.noisy else 0):
        for index, three in enumerate(six_normals(block, rows.NOISE_GENERATOR, load(block, rows.TRUTH))):
            kind = 2 * half + index
            noise = scaled(load(block, rows.SENSOR_NOISE + kind), three)
            store3(block, rows.OBSERVATION + 3 * kind, plus(load3(block, rows.TRUTH + 3 * kind), noise))
    for index in range(12):
        store(block, rows.OBSERVATION + index, clip(load(block, source + index), OBSERVATION_LIMITS[index]))


@lean
def _score(block: Array, cost: Value, crashing: Value) -> None:
    """Count the step and add its reward, for the lanes that were still flying."""
    flying = load(block, rows.CRASHED) == 0
    steps = load(block, rows.STEPS) + 1
    penalty = CRASH_STEP_COST * maximum(load(block, rows.HORIZON) - steps, 0.0)
    reward = where(flying, -where(crashing, penalty, cost), 0.0)
    before, added = load(block, rows.RETURN), reward - load(block, rows.RETURN_EXCESS)
    after = where(flying, before + added, before)
    store(block, rows.RETURN_EXCESS, (after - before) - added)
    store(block, rows.RETURN, after)
    store(block, rows.REWARD, reward)
    store(block, rows.STEPS, where(flying, steps, steps - 1))
    store(block, rows.CRASHED, where(crashing, like(1.0, cost), load(block, rows.CRASHED)))


@lean
def step(block: Array, traits: Traits, action: Action, draws: tuple[Vector, Vector]) -> None:
    """One control step. A lane that has crashed stays as it was, and a NaN command counts as a crash."""
    body, peaks = move(block, traits, action, blow_gusts(block, draws))
    wrecked = load(block, rows.CRASHED) > 0
    if any_lane(wrecked):
        old = load_body(block, rows.BODY)
        body = Body(
            where3(wrecked, old.position, body.position),
            where3(wrecked, old.velocity, body.velocity),
            where3(wrecked, old.rates, body.rates),
            _where4(wrecked, old.attitude, body.attitude),
        )
    store_body(block, rows.BODY, body)
    cost = store_observation(block, rows.TRUTH, body)
    sent = load4(block, rows.SENT)
    within = (peaks.speed <= SPEED_LIMIT) & (peaks.distance <= POSITION_LIMIT) & (peaks.rate <= RATE_LIMIT)
    is_number = cost + (sent[0] + sent[1]) + (sent[2] + sent[3]) > -5
    _score(block, cost, ~(within & (peaks.upright >= MIN_QW) & is_number))
    sense(block, traits)


@lean
def policy_action(block: Array, topology: Topology, weights: Array, values: Array) -> Action:
    """Run a policy on the block's observation and last command, and move its state on."""
    for index in range(12):
        store(values, FIRST_INPUT + index, load(block, rows.OBSERVATION + index))
    store4(values, FIRST_INPUT + 12, load4(block, rows.SENT))
    run_nodes(topology, weights, values)
    slots = load4(topology.outputs, 0)
    action = (load(values, slots[0]), load(values, slots[1]), load(values, slots[2]), load(values, slots[3]))
    carry_state(topology, values)
    return action
