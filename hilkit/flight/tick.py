"""The compiled part of a tick, which the flight loop and mass trials share: choose a command, then learn."""

from typing import NamedTuple

import numpy as np

from hilkit.flight.guard import Guard, Reason, check, refresh
from hilkit.identify.recursive import common_of, update
from hilkit.kernel.jit import compiled, inline
from hilkit.sim.rows import REMEMBERED_ACTIONS
from hilkit.state import HOVER_ACTION, Array

MEMORY_STEPS = 6000
_SHORTEST_HOLD, _LONGEST_HOLD = 20, 600  # steps that the fallback keeps control; doubles with each relapse
_RELAPSE_STEPS = 300  # an intervention this soon after the last one ended is a relapse
_REFRESH_STEPS = 10  # between redraws of the guard's vehicles, once the fit has had _YOUNG_STEPS
_YOUNG_STEPS = 50

REGISTERS = np.dtype(
    [
        ("step", np.int64),  # ticks in control
        ("fade", float),  # the standby policy's share of the command, after a swap
        ("fade_rate", float),  # what it loses each step
        ("excite", float, (4,)),  # the size of the excitation on each action
        ("hold_until", np.int64),  # the step at which the fallback hands back
        ("hold_steps", np.int64),  # how long it last held; 0 for a policy with a clean record
        ("interventions", np.int64),
        ("cause", np.int64),  # the Reason of the last intervention
        ("reason", np.int64),  # the Reason of this tick
        ("unrefreshed", np.int64),  # ticks since the guard's vehicles were drawn
        ("fit_age", np.int64),  # ticks since the fit began or detected a change
        ("changes", float),
        ("command", float, (4,)),  # this tick's
        ("excitation", float, (4,)),  # its share of that
        ("sent", float, (4 * REMEMBERED_ACTIONS,)),  # newest first
    ],
    align=True,
)


class Board(NamedTuple):
    """All that the compiled tick keeps. None of it comes from the simulator."""

    registers: Array  # [1] of REGISTERS
    guard: Guard
    wind: Array  # the estimators' states
    model: Array
    signal: Array  # [steps, 4]: the excitation at size 1
    memory: Array  # [MEMORY_STEPS, 17]: a ring of observations, commands and reasons


@inline
def _is_finite(action: Array) -> bool:
    return np.isfinite(action[0] + action[1] + action[2] + action[3])


@inline
def _intervene(board: Board, reason: int) -> None:
    now = board.registers[0]
    relapse = now.hold_steps > 0 and now.step - now.hold_until < _RELAPSE_STEPS
    now.hold_steps = min(2 * now.hold_steps, _LONGEST_HOLD) if relapse else _SHORTEST_HOLD
    now.hold_until = now.step + now.hold_steps
    now.interventions += 1
    now.cause = reason


@compiled
def choose(board: Board, observation: Array, actions: Array, fallback_state: Array, fault: int) -> None:
    """Set the command, its excitation and the guard's reason.

    `actions` [3, 4] are those of the active policy, the standby and the fallback. `fault` is the Reason
    why the active policy gave none.
    """
    now = board.registers[0]
    active, standby, fallback = actions[0], actions[1], actions[2]
    reason = fault if fault or _is_finite(active) else Reason.NOT_FINITE.value
    if now.step < now.hold_until:
        reason = Reason.RECOVERING.value
    if not reason:
        differs = False
        for index in range(4):
            wanted = active[index]
            if now.fade > 0 and _is_finite(standby):
                wanted += now.fade * (standby[index] - wanted)
            now.excitation[index] = now.excite[index] * board.signal[now.step % len(board.signal), index]
            now.command[index] = min(max(wanted + now.excitation[index], -1.0), 1.0)
            differs |= now.command[index] != fallback[index]
        if differs:
            reason = check(board.guard, observation, now.sent[:], now.command[:], fallback_state)
    if reason:
        if reason != Reason.RECOVERING.value:
            _intervene(board, reason)
        for index in range(4):
            now.command[index] = fallback[index] if _is_finite(fallback) else HOVER_ACTION[index]
            now.excitation[index] = 0.0
    now.reason = reason
    now.fade = max(now.fade - now.fade_rate, 0.0)


@compiled
def learn(board: Board, observation: Array, sent: Array, in_control: bool) -> None:
    """Take in an observation and the command that went out on it, which is NaN if it is unknown."""
    now = board.registers[0]
    update(board.wind, observation, sent)
    update(board.model, observation, sent)
    changes = common_of(board.model).changes
    now.fit_age = now.fit_age + 1 if changes == now.changes else 0
    now.changes = changes
    now.unrefreshed += 1
    if now.fit_age < _YOUNG_STEPS or now.unrefreshed >= _REFRESH_STEPS:
        refresh(board.guard, board.model)
        now.unrefreshed = 0
    if not in_control:
        return
    for index in range(len(now.sent) - 1, 3, -1):
        now.sent[index] = now.sent[index - 4]
    row = board.memory[now.step % MEMORY_STEPS]
    for index in range(4):
        now.sent[index] = row[12 + index] = sent[index]
    for index in range(12):
        row[index] = observation[index]
    row[16] = now.reason
    now.step += 1
