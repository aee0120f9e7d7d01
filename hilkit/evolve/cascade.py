"""The topology of `robust`: on each axis, a cascade of clipped commands around slowly learned trims.

An offset commands a bounded speed, which commands a bounded lean, so no upset asks for more than the
vehicle can give. It has no integrator of the offset. Each trim is instead a running mean of the lean or
command that was really flown, less what went into accelerating, which is the same whoever is flying.
Whatever its gains, it holds the target without a steady offset.
"""

from typing import NamedTuple

from hilkit.evolve.prototype import Links, Prototype, Wiring, scaled
from hilkit.policy.network import BIAS, SLOT, Activation
from hilkit.state import GRAVITY, HOVER_ACTION, PERIOD

_MOST_ROLL, _MOST_PITCH = 0.2, 0.13  # in qx and qy: 23° and 15°, which together stay within the limit of 30°
_MOST_TRIM = 0.5
_SERVO_RATE = 0.01  # the share of its error that a servo's trim makes up in a step


class _Axis(NamedTuple):
    """Slots of the state."""

    command_trim: int
    earlier_command: int


def cascade_prototype() -> Prototype:
    wiring = Wiring(states=13)
    axes = [_Axis(*wiring.state[first : first + 2]) for first in range(0, 8, 2)]
    roll_trim, pitch_trim, earlier_v, earlier_u, earlier_w = wiring.state[8:]

    roll, next_roll_trim = _lean_error(wiring, ("y", "v", "qx"), roll_trim, earlier_v, 1, _MOST_ROLL)
    pitch, next_pitch_trim = _lean_error(wiring, ("x", "u", "qy"), pitch_trim, earlier_u, -1, _MOST_PITCH)
    height = wiring.tunable([(SLOT["z"], 0.7)], (), Activation.CLIP)
    laws = {
        "aileron": ([(roll, 1.6), (SLOT["p"], -0.02)], "p", -0.39),
        "elevator": ([(pitch, -1.3), (SLOT["q"], 0.02)], "q", 0.30),
        "rudder": ([(SLOT["qz"], -0.4), (SLOT["r"], -0.01)], "r", -0.12),
    }
    outputs, next_state = [], []
    for axis, (action, (law, rate, per_rate)) in zip(axes, laws.items(), strict=False):
        excess = wiring.node([(SLOT[f"last_{action}"], 1.0), (axis.command_trim, -_MOST_TRIM)])
        learned = scaled([(excess, 1.0), (SLOT[rate], per_rate)], _SERVO_RATE / _MOST_TRIM)
        next_state += [wiring.node([(axis.command_trim, 1.0), *learned], Activation.CLIP), excess]
        outputs.append(_command(wiring, action, law, excess, axis))

    flown = [(SLOT["last_collective"], 1.0), (BIAS, -HOVER_ACTION[3])]
    excess, next_trim = _learn_trim(wiring, flown, SLOT["w"], axes[3].command_trim, 0.04, -1 / 4.2)
    law = [(height, 0.11), (SLOT["w"], 0.09), (earlier_w, 0.0)]
    outputs.append(_command(wiring, "collective", law, excess, axes[3]))
    next_state += [next_trim, excess, next_roll_trim, next_pitch_trim, SLOT["v"], SLOT["u"], SLOT["w"]]
    return wiring.prototype(outputs, next_state)


def _learn_trim(
    wiring: Wiring, flown: Links, speed: int, memory: int, rate: float, per_gain: float
) -> tuple[int, int]:
    """How far a signal is above its trim, and the next memory. `per_gain` of it adds 1 m/s in a step.

    The memory is the trim plus a multiple of the speed, which spares differentiating that.
    """
    excess = wiring.tunable([(speed, rate * per_gain)], [*flown, (memory, -_MOST_TRIM)])
    learned = [(excess, rate / _MOST_TRIM), (speed, 0.0)]
    return excess, wiring.tunable(learned, [(memory, 1.0)], Activation.CLIP)


def _lean_error(
    wiring: Wiring, names: tuple[str, str, str], memory: int, earlier: int, sign: int, most: float
) -> tuple[int, int]:
    """The commanded lean less the actual one, and the next memory of its trim."""
    offset, speed, lean = (SLOT[name] for name in names)
    excess, next_memory = _learn_trim(
        wiring, [(lean, 1.0)], speed, memory, 0.06, sign / (2 * GRAVITY * PERIOD)
    )
    near = wiring.tunable([(offset, 0.8)], (), Activation.CLIP)
    urge = wiring.tunable([(near, -0.7), (speed, -0.7), (earlier, 0.0)], (), Activation.CLIP)
    trim = scaled([(lean, 1.0), (excess, -1.0)], 1 / most)
    command = wiring.tunable([(urge, sign * 0.09 / most)], trim, Activation.CLIP)
    return wiring.node([(command, most), (lean, -1.0)]), next_memory


def _command(wiring: Wiring, action: str, law: Links, excess: int, axis: _Axis) -> int:
    """The trim, which is the last command less its excess, plus the law, less what may be in transit."""
    return wiring.tunable(
        [*law, (excess, -1.15), (axis.earlier_command, -0.05)], [(SLOT[f"last_{action}"], 1.0)]
    )
