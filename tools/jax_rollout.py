"""The benchmark's rollouts in JAX: `jit` over `scan`, float32, written for speed on a CPU.

Every state is an array over helicopters, which XLA vectorises better than `vmap` over small vectors.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from hilkit.policy.baseline import BASELINE_GAINS
from hilkit.sim.vehicle import SUBSTEP, TEMPEST
from hilkit.state import (
    CRASH_STEP_COST,
    EPISODE_STEPS,
    GRAVITY,
    MIN_QW,
    OBSERVATION_LIMITS,
    OBSERVATIONS,
    POSITION_LIMIT,
    RATE_LIMIT,
    SPEED_LIMIT,
)

GUST_SIZES = [getattr(TEMPEST, f"{axis}_gust") for axis in "uvwpqr"]


def _axes(attitude: Any) -> Any:
    x, y, z, w = attitude
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
        (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
        (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
    )


def _dot(first: Any, second: Any) -> Any:
    return sum(a * b for a, b in zip(first, second, strict=True))


def _observe(body: Any) -> list[Any]:
    position, velocity, rates, attitude = body
    axes = _axes(attitude)
    return [*(_dot(a, velocity) for a in axes), *(_dot(a, position) for a in axes), *rates, *attitude[:3]]


def _substep(wind: Any, push: Any, carry: Any, _: None) -> tuple[Any, None]:
    (position, velocity, rates, attitude), crashed = carry
    position = [p + SUBSTEP * v for p, v in zip(position, velocity, strict=True)]
    axes, air = _axes(attitude), (velocity[0] + wind[0], velocity[1] + wind[1], velocity[2])
    force = (
        push[0] - TEMPEST.u_drag * _dot(axes[0], air),
        push[1] - TEMPEST.v_drag * _dot(axes[1], air),
        push[2] - TEMPEST.w_drag * _dot(axes[2], velocity),
    )
    world = zip(velocity, zip(*axes, strict=True), (0, 0, GRAVITY), strict=True)
    velocity = [v + SUBSTEP * (_dot(row, force) + g) for v, row, g in world]
    angle2 = _dot(rates, rates) * (SUBSTEP / 2) ** 2
    a, b, c = (rate * (SUBSTEP / 2) * (1 - angle2 / 6) for rate in rates)
    d = 1 - angle2 / 2
    x, y, z, w = attitude
    attitude = [
        x * d + w * a + y * c - z * b,
        y * d + w * b + z * a - x * c,
        z * d + w * c + x * b - y * a,
        w * d - x * a - y * b - z * c,
    ]
    drags = (TEMPEST.p_drag, TEMPEST.q_drag, TEMPEST.r_drag)
    rates = [r + SUBSTEP * (t - drag * r) for r, t, drag in zip(rates, push[3:], drags, strict=True)]
    crashed |= jnp.abs(attitude[3]) < MIN_QW
    for vector, limit in ((velocity, SPEED_LIMIT), (position, POSITION_LIMIT), (rates, RATE_LIMIT)):
        for part in vector:
            crashed |= jnp.abs(part) > limit
    return ((position, velocity, rates, attitude), crashed), None


@partial(jax.jit, static_argnames="shared")
def baseline_returns(key: Any, wind: Any, shared: bool) -> Any:
    """The baseline's return in each of the winds [2, N], with one gust sequence for all or one each."""
    zero = jnp.zeros_like(wind[0])

    def step(carry: Any, index: Any) -> tuple[Any, None]:
        body, observation, gusts, total, was_crashed = carry
        limited = (
            jnp.clip(o, -limit, limit) for o, limit in zip(observation, OBSERVATION_LIMITS, strict=True)
        )
        seen = dict(zip(OBSERVATIONS, limited, strict=True))
        aileron, elevator, rudder, collective = (
            jnp.clip(bias + sum(gain * seen[name] for name, gain in gains.items()), -1, 1)
            for bias, gains in BASELINE_GAINS.values()
        )
        draws = jax.random.normal(jax.random.fold_in(key, index), gusts.shape)
        gusts = 0.8 * gusts + 0.4 * jnp.array(GUST_SIZES)[:, None] * draws
        push = (
            gusts[0],
            gusts[1] + TEMPEST.side_thrust,
            gusts[2] + TEMPEST.collective_gain * collective,
            gusts[3] + TEMPEST.aileron_gain * aileron,
            gusts[4] + TEMPEST.elevator_gain * elevator,
            gusts[5] + TEMPEST.rudder_gain * rudder,
        )
        (body, crashed), _ = jax.lax.scan(partial(_substep, wind, push), (body, was_crashed), None, 10)
        observation = _observe(body)
        cost = jnp.where(crashed, CRASH_STEP_COST * (EPISODE_STEPS - index), _dot(observation, observation))
        return (body, observation, gusts, total - jnp.where(was_crashed, 0, cost), crashed), None

    body = ([zero] * 3, [zero] * 3, [zero] * 3, [zero, zero, zero, zero + 1])
    start = (body, [zero] * 12, jnp.zeros((6, 1 if shared else len(zero))), zero, zero > 0)
    return jax.lax.scan(step, start, jnp.arange(1, EPISODE_STEPS + 1))[0][3]
