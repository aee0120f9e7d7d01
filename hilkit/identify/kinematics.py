"""What two successive observations say by themselves, whatever the vehicle's constants."""

import numpy as np

from hilkit.identify.axis import DRIFT, HORIZONTAL, INPUTS, NEXT, NOW, ONE
from hilkit.kernel.jit import compiled, inline
from hilkit.kernel.vectors import Vector, dot, plus, scaled, store3
from hilkit.sim.physics import body_axes, body_of, load4, push_of, turned
from hilkit.sim.predict import parameter_vector
from hilkit.sim.vehicle import SUBSTEP, VehicleModel
from hilkit.state import GRAVITY, Array

OBSERVED = (0, 1, 2, 6, 7, 8)  # where each axis is in an observation


@inline
def _less(first: Vector, second: Vector) -> Vector:
    return plus(first, scaled(-1.0, second))


@compiled
def fill_rows(before: Array, after: Array, period: float, rows: Array, slips: Array) -> None:
    """Fill each axis's row [6, width], all but its commands.

    `slips` [6] gets how far the changes of position and of the half angles differ from what the velocity
    and rates imply. That is sensor noise, with twice the variance that one reading has.
    """
    first, last = body_of(before, 0), body_of(after, 0)
    forward, right, down = body_axes(first.attitude)
    new_forward, new_right, new_down = body_axes(last.attitude)
    turn = (
        (dot(down, new_right) - dot(right, new_down)) / 2,
        (dot(forward, new_down) - dot(down, new_forward)) / 2,
        (dot(right, new_forward) - dot(forward, new_right)) / 2,
    )
    # The mean attitude along a cubic, over Euler steps that each use the state at their start.
    middle = (1 - SUBSTEP / period) / 2
    slowing, speeding = _less(first.rates, last.rates), _less(last.velocity, first.velocity)
    axes = body_axes(turned(first.attitude, plus(scaled(middle, turn), scaled(period / 12, slowing)), 1.0))
    force = _less(scaled(1 / period, speeding), (0.0, 0.0, GRAVITY))

    for index, column in enumerate(OBSERVED):
        rows[index, NEXT], rows[index, NOW], rows[index, ONE] = after[column], before[column], 1.0
        rows[index, DRIFT] = 0.0
    for index in range(3):
        rows[index, DRIFT] = (after[index] - before[index]) / period - dot(axes[index], force)
    for index in range(HORIZONTAL):
        rows[index, INPUTS], rows[index, INPUTS + 1] = axes[index][0], axes[index][1]

    travel = scaled(period, plus(first.velocity, scaled(middle, speeding)))
    slip = _less(_less(last.position, first.position), travel)
    twist = _less(turn, scaled(period, plus(first.rates, scaled(-middle, slowing))))
    store3(slips, 0, (dot(axes[0], slip), dot(axes[1], slip), dot(axes[2], slip)))
    store3(slips, 3, scaled(0.5, twist))


def servo_parameters(model: VehicleModel) -> Array:
    """Parameters with which the physics turns an action into the command that each axis feels."""
    gains = dict.fromkeys(("aileron_gain", "elevator_gain", "rudder_gain", "collective_gain"), 1.0)
    return parameter_vector(model.fixing(**gains, side_thrust=0.0))


@compiled
def fill_commands(servos: Array, action: Array, commands: Array) -> None:
    """The command [6] on each axis, after the known offsets, dead band and coupling."""
    calm = (0.0, 0.0, 0.0)
    push = push_of(servos, load4(action, 0), (calm, calm), 1.0, 1.0)
    store3(commands, 0, push.velocity)
    store3(commands, 3, push.rates)


@compiled
def flight_rows(observations: Array, period: float) -> tuple[Array, Array]:
    """`fill_rows` along observations [N, 12]: rows [N - 1, 6, INPUTS + 2] and slips [N - 1, 6]."""
    rows, slips = np.zeros((len(observations) - 1, 6, INPUTS + 2)), np.empty((len(observations) - 1, 6))
    for row in range(len(rows)):
        fill_rows(observations[row], observations[row + 1], period, rows[row], slips[row])
    return rows, slips


@compiled
def flight_commands(servos: Array, actions: Array) -> Array:
    """`fill_commands` along actions [N, 4]."""
    commands = np.empty((len(actions), 6))
    for row in range(len(actions)):
        fill_commands(servos, actions[row], commands[row])
    return commands
