"""The physics on plain float64 numbers: predictions along a log, and steps of any length."""

import numpy as np

from hilkit.kernel.jit import compiled, inline
from hilkit.kernel.vectors import load3
from hilkit.sim.physics import (
    Body,
    body_of,
    drag_of,
    load4,
    load_body,
    normalised,
    push_of,
    store_body,
    substep,
)
from hilkit.sim.rows import BODY, GUSTS, LATENCY
from hilkit.sim.step import (
    blow_gusts,
    gust_draws,
    lift_at,
    steady_wind_at,
    store_observation,
    with_waves,
)
from hilkit.sim.vehicle import PARAMETERS, SUBSTEP, VehicleModel
from hilkit.state import Array


def parameter_vector(model: VehicleModel) -> Array:
    """A model's parameters in the order of `rows.ROW`."""
    return np.array([getattr(model, name) for name in PARAMETERS], np.float64)


@inline
def advance(parameters: Array, body: Body, action: Array, gusts: Array, time: float, dt: float) -> Body:
    """One physics step of any length under an action [4] that has arrived and gusts [6]."""
    push = push_of(
        parameters, load4(action, 0), (load3(gusts, 0), load3(gusts, 3)), lift_at(parameters, time), dt
    )
    wind = with_waves(parameters, steady_wind_at(parameters, time), time)
    return substep(body, push, drag_of(parameters, dt), wind, dt)


@compiled
def fine_step(parameters: Array, state: Array, action: Array, gusts: Array, time: float, dt: float) -> None:
    """Advance a state [13] (position, velocity, rates, attitude) in place by one physics step."""
    body = advance(parameters, load_body(state, 0), action, gusts, time, dt)
    store_body(state, 0, Body(body.position, body.velocity, body.rates, normalised(body.attitude)))


@compiled
def next_gusts(block: Array, gusts: Array) -> None:
    """Put the gusts [6] of the next control step of a block's first helicopter into `gusts`.

    With the block of a `Fleet`, these are the gusts that the fleet would have flown.
    """
    blow_gusts(block, gust_draws(block))
    for index in range(6):
        gusts[index] = block[GUSTS + index, 0]


@compiled
def predict(parameters: Array, observations: Array, actions: Array, period: float, horizon: int) -> Array:
    """The gust-free response [N, 12] to logged actions [N, 4], each held for `period` after its latency.

    The prediction starts afresh from the measured observation on every `horizon`-th row, so a horizon of 1
    gives one-step predictions. Row 0 is as measured.
    """
    shapes = (len(parameters), observations.shape[1], actions.shape[1])
    if shapes != (BODY, 12, 4) or len(actions) < len(observations) - 1 or horizon < 1:
        raise ValueError("predict takes a parameter vector, observations [N, 12] and actions [N, 4]")
    predicted = observations.copy()
    substeps = max(round(period / SUBSTEP), 1)
    dt = period / substeps
    delay, calm = round(parameters[LATENCY] / dt), np.zeros(6)
    for start in range(0, len(observations) - 1, horizon):
        body = body_of(observations[start], 0)
        for row in range(start, min(start + horizon, len(observations) - 1)):
            for index in range(row * substeps, (row + 1) * substeps):
                body = advance(
                    parameters, body, actions[max(index - delay, 0) // substeps], calm, index * dt, dt
                )
            store_observation(predicted[row + 1], 0, body)
    return predicted
