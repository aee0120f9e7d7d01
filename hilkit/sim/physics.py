"""The one physics: the hover model of the 2008 RL Competition, for lanes or plain numbers."""

from typing import NamedTuple, TypeAlias

from hilkit.kernel.jit import lean
from hilkit.kernel.lanes import Value, is_single, load, sqrt, store, where
from hilkit.kernel.maths import clip, maximum
from hilkit.kernel.vectors import Vector, dot, load3, scaled, store3
from hilkit.sim.rows import (
    AILERON_GAIN,
    AILERON_OFFSET,
    CYCLIC_COUPLING,
    DEAD_BAND,
    P_DRAG,
    SIDE_THRUST,
    U_DRAG,
)
from hilkit.state import GRAVITY, Array

Quaternion: TypeAlias = tuple[Value, Value, Value, Value]  # x, y, z, w
Action: TypeAlias = tuple[Value, Value, Value, Value]  # aileron, elevator, rudder, collective


class Body(NamedTuple):
    position: Vector  # m, world
    velocity: Vector  # m/s, world
    rates: Vector  # rad/s, body
    attitude: Quaternion  # body to world


class Push(NamedTuple):
    """What controls and gusts add during one physics step, in the body frame."""

    velocity: Vector  # m/s
    rates: Vector  # rad/s


class Drag(NamedTuple):
    """What drag does during one physics step."""

    velocity_lost: Vector  # the share of the airspeed along each body axis
    rates_kept: Vector  # the share of each rate


@lean
def load4(array: Array, row: int) -> Action:
    return load(array, row), load(array, row + 1), load(array, row + 2), load(array, row + 3)


@lean
def store4(array: Array, row: int, values: Action) -> None:
    store3(array, row, (values[0], values[1], values[2]))
    store(array, row + 3, values[3])


@lean
def load_body(array: Array, row: int) -> Body:
    """From 13 rows, in the order of Body's fields."""
    return Body(load3(array, row), load3(array, row + 3), load3(array, row + 6), load4(array, row + 9))


@lean
def store_body(array: Array, row: int, body: Body) -> None:
    store3(array, row, body.position)
    store3(array, row + 3, body.velocity)
    store3(array, row + 6, body.rates)
    store4(array, row + 9, body.attitude)


@lean
def body_axes(attitude: Quaternion) -> tuple[Vector, Vector, Vector]:
    """Forward, right and down, in the world frame."""
    x, y, z, w = attitude
    x2, y2, z2 = x + x, y + y, z + z
    xy, xz, yz = x * y2, x * z2, y * z2
    less_zz = 1 - z * z2
    forward = (less_zz - y * y2, xy + w * z2, xz - w * y2)
    right = (xy - w * z2, less_zz - x * x2, yz + w * x2)
    down = (xz + w * y2, yz - w * x2, 1 - x * x2 - y * y2)
    return forward, right, down


@lean
def add_body_vector(start: Vector, axes: tuple[Vector, Vector, Vector], vector: Vector) -> Vector:
    """A world vector plus a body vector."""
    forward, right, down = axes
    u, v, w = vector
    return (
        start[0] + forward[0] * u + right[0] * v + down[0] * w,
        start[1] + forward[1] * u + right[1] * v + down[1] * w,
        start[2] + forward[2] * u + right[2] * v + down[2] * w,
    )


@lean
def turned(attitude: Quaternion, rates: Vector, dt: float) -> Quaternion:
    """The attitude times the rotation by dt rates.

    In float64 the series are exact. Float32 takes their first terms, which at 1 rad/s misses the angle by
    one part in 100,000, and leaves a stretch for `normalised` to remove.
    """
    x, y, z, w = attitude
    if is_single(w):
        a, b, c = scaled(dt / 2, rates)
        kept = attitude
    else:
        angle2 = (dt / 2) ** 2 * dot(rates, rates)
        a, b, c = scaled(dt / 2 * (1 - angle2 * (1 / 6 - angle2 * (1 / 120 - angle2 * (1 / 5040)))), rates)
        cosine = 1 - angle2 * (1 / 2 - angle2 * (1 / 24 - angle2 * (1 / 720 - angle2 * (1 / 40320))))
        kept = (cosine * x, cosine * y, cosine * z, cosine * w)
    return (
        kept[0] + w * a + y * c - z * b,
        kept[1] + w * b + z * a - x * c,
        kept[2] + w * c + x * b - y * a,
        kept[3] - x * a - y * b - z * c,
    )


@lean
def normalised(attitude: Quaternion) -> Quaternion:
    """A quaternion of nearly unit length, brought back to it."""
    x, y, z, w = attitude
    factor = 1.5 - 0.5 * (x * x + y * y + z * z + w * w)
    return factor * x, factor * y, factor * z, factor * w


@lean
def substep(body: Body, push: Push, drag: Drag, wind: tuple[Value, Value], dt: float) -> Body:
    """One Euler step. `push` and `drag` must have been made for the same dt."""
    (north, east, below), velocity, (p, q, r) = body.position, body.velocity, body.rates
    position = (north + dt * velocity[0], east + dt * velocity[1], below + dt * velocity[2])

    axes = body_axes(body.attitude)
    airspeed = (velocity[0] + wind[0], velocity[1] + wind[1], velocity[2])
    change = (
        push.velocity[0] - drag.velocity_lost[0] * dot(axes[0], airspeed),
        push.velocity[1] - drag.velocity_lost[1] * dot(axes[1], airspeed),
        push.velocity[2] - drag.velocity_lost[2] * dot(axes[2], velocity),  # the model has no wind here
    )
    fallen = (velocity[0], velocity[1], velocity[2] + dt * GRAVITY)

    kept = drag.rates_kept
    rates = (kept[0] * p + push.rates[0], kept[1] * q + push.rates[1], kept[2] * r + push.rates[2])
    return Body(position, add_body_vector(fallen, axes, change), rates, turned(body.attitude, body.rates, dt))


@lean
def drag_of(parameters: Array, dt: float) -> Drag:
    p, q, r = load3(parameters, P_DRAG)
    return Drag(scaled(dt, load3(parameters, U_DRAG)), (1 - dt * p, 1 - dt * q, 1 - dt * r))


@lean
def push_of(parameters: Array, action: Action, gusts: tuple[Vector, Vector], lift: Value, dt: float) -> Push:
    """The effect of a command and of the gusts, with the share `lift` of the full lift."""
    band, coupling = load(parameters, DEAD_BAND), load(parameters, CYCLIC_COUPLING)
    offsets, gains = load4(parameters, AILERON_OFFSET), load4(parameters, AILERON_GAIN)
    aileron = action[0] - clip(action[0], band) - offsets[0]
    elevator = action[1] - clip(action[1], band) - offsets[1]
    rudder = action[2] - clip(action[2], band) - offsets[2]
    collective = action[3] - clip(action[3], band) - offsets[3]
    linear, angular = gusts
    force = (linear[0], linear[1] + load(parameters, SIDE_THRUST), linear[2] + lift * gains[3] * collective)
    torque = (
        angular[0] + gains[0] * (aileron + coupling * elevator),
        angular[1] + gains[1] * (elevator - coupling * aileron),
        angular[2] + gains[2] * rudder,
    )
    return Push(scaled(dt, force), scaled(dt, torque))


@lean
def observation_of(body: Body) -> tuple[Vector, Vector, Vector, Vector]:
    """The unclipped observation: velocity, position, rates and attitude."""
    forward, right, down = body_axes(body.attitude)
    velocity = (dot(forward, body.velocity), dot(right, body.velocity), dot(down, body.velocity))
    position = (dot(forward, body.position), dot(right, body.position), dot(down, body.position))
    x, y, z, w = body.attitude
    return velocity, position, body.rates, (where(w < 0, -x, x), where(w < 0, -y, y), where(w < 0, -z, z))


@lean
def body_of(array: Array, row: int) -> Body:
    """The state that an observation, in 12 rows from `row`, describes."""
    vector = load3(array, row + 9)
    attitude = (vector[0], vector[1], vector[2], sqrt(maximum(1 - dot(vector, vector), 0.0)))
    axes = body_axes(attitude)
    origin = scaled(0.0, vector)
    position = add_body_vector(origin, axes, load3(array, row + 3))
    return Body(position, add_body_vector(origin, axes, load3(array, row)), load3(array, row + 6), attitude)
