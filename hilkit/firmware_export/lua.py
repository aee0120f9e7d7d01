"""Writes a network as one script for ArduPilot's Lua, which flies it by commanding body rates."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from hilkit import __version__
from hilkit.errors import InputError
from hilkit.firmware_export.examples import Examples
from hilkit.firmware_export.source import braced, expression, fill, functions_for, harmless, number, wrap
from hilkit.mavlink.control import Response
from hilkit.mavlink.handover import CALM
from hilkit.mavlink.steering import MAX_REAL_RATE
from hilkit.mavlink.vetting import clearance_on, objections_to
from hilkit.policy.network import BIAS, SLOT, Activation, Network
from hilkit.policy.nodes import live_nodes
from hilkit.policy.policy import Policy
from hilkit.sim.vehicle import MAX_LATENCY, TEMPEST, VehicleModel
from hilkit.state import (
    ACTIONS,
    HOVER_ACTION,
    MIN_QW,
    OBSERVATION_LIMITS,
    PERIOD,
    POSITION_LIMIT,
    RATE_LIMIT,
    SPEED_LIMIT,
)

INSTRUCTION_BUDGET = 10_000  # of one call: the default of SCR_VM_I_COUNT
HEAP_BUDGET = 200  # kB: the default of SCR_HEAP_SIZE on the largest boards
_LATENCY = 0.1  # s that the script and ArduPilot's rate loop may add
_MAX_LATENESS = 0.1  # s that a tick may come late, holding the last command meanwhile
_LOCALS = 90  # of the 100 that ArduPilot allows a function; other values cost a table look-up

# Upper bounds, in instructions of Lua 5.3.
_TICK_COST = 2500  # all but the network, on the tick that engages
_STATE_COST = 25
_LINK_COST = 3
_LOOKUP_COST = 2
_NODE_COST = {
    Activation.LINEAR: 3,
    Activation.TANH: 42,
    Activation.RELU: 10,
    Activation.SIGMOID: 48,
    Activation.CLIP: 22,
    Activation.SQUARE: 8,
}

# Bytes of heap, fitted from above to 64-bit SITL. The peak comes while the script is compiled: its distinct
# names and numbers then fill a table whose size is a power of two.
_BASE_HEAP = 52 * 1024
_LINK_HEAP = 28
_STATE_HEAP = 200
_TABLE_HEAP = 48
_COMMENTS_AND_EXAMPLES = re.compile(r"--[^\n]*|\[\[.*?]]", re.DOTALL)
_WORDS = re.compile(r'"[^"]*"|[A-Za-z_]\w*|\d[\d.]*(?:e[-+]\d+)?')

_FUNCTIONS = {
    Activation.TANH: """\
-- The simulator's own rational form, within 2e-8 of tanh.
local function tanh_of(value)
    local x = within(value, 9.0)
    local s = x * x
    return x * (1 + s * (0.133802987 + s * (3.49473571e-3 + s * (2.05957006e-5 + s * 1.33375062e-8))))
        / (1 + s * (0.467136161 + s * (2.58737064e-2 + s * (3.28426707e-4 + s * 7.76923687e-7))))
end
""",
    Activation.RELU: "local function relu_of(x) return x < 0 and 0.0 or x end\n",
    Activation.SIGMOID: "local function sigmoid_of(x) return 0.5 + 0.5 * tanh_of(0.5 * x) end\n",
    Activation.CLIP: "local function clip_of(x) return within(x, 1.0) end\n",
    Activation.SQUARE: "local function square_of(x) return x * x end\n",
}


@dataclass(frozen=True)
class _Step:
    statements: list[str]
    instructions: int  # an upper bound for a whole tick


def write_lua(policy: Policy, examples: Examples, vehicle: VehicleModel | None) -> tuple[str, dict[str, Any]]:
    """The script, and its entry in the manifest. Without a vehicle it engages only in SITL, as a Tempest."""
    network = policy.network
    step = _write_step(network)
    if step.instructions > INSTRUCTION_BUDGET:
        raise InputError(
            f"the policy {policy.name} is too large for ArduPilot's Lua: its {len(network.weights):,} "
            f"weights need up to {step.instructions:,} instructions a tick, and the default budget is "
            f"{INSTRUCTION_BUDGET:,}"
        )
    if vehicle:
        _check_on(vehicle, policy)
    model = vehicle or TEMPEST
    response = Response(model)
    offsets = response.action(np.zeros(3), 0.0)[:3]
    matrix = np.transpose([response.rates(offsets + unit) for unit in np.eye(3)])
    script = fill(
        "policy.lua",
        name=harmless(policy.name),
        version=__version__,
        purpose=f'It is for the vehicle "{harmless(model.name)}" alone.'
        if vehicle
        else "It engages only in SITL.",
        simulation_only=str(vehicle is None).lower(),
        period_ms=round(PERIOD * 1000),
        max_lateness_ms=round(_MAX_LATENESS * 1000),
        states=network.topology.states,
        hover_action=", ".join(map(number, HOVER_ACTION)),
        limits=", ".join(map(number, OBSERVATION_LIMITS)),
        max_offset=number(POSITION_LIMIT),
        max_speed=number(SPEED_LIMIT),
        max_rate=number(RATE_LIMIT),
        max_angle=number(2 * math.acos(MIN_QW)),
        response="\n".join(braced(map(number, row), 4) for row in matrix),
        offsets=", ".join(map(number, offsets)),
        max_command=number(MAX_REAL_RATE),
        calm=number(CALM),
        examples="\n".join(
            wrap(f"[[{' '.join(map(number, row))}]],", 4, 2) for row in examples.stored().rows
        ),
        functions=functions_for(live_nodes(network), _FUNCTIONS),
        statements="\n".join(wrap(statement, 4) for statement in step.statements),
    )
    if (heap := _heap(script, network)) > HEAP_BUDGET:
        raise InputError(
            f"the policy {policy.name} is too large for ArduPilot's Lua: its {len(network.weights):,} "
            f"weights need about {heap} kB of heap, and the default is at most {HEAP_BUDGET}"
        )
    return script, {
        "simulation_only": vehicle is None,
        "vehicle": model.name,
        "rates_per_action": matrix.tolist(),
        "action_offsets": offsets.tolist(),
        "instructions_per_tick": step.instructions,
        "instruction_budget": INSTRUCTION_BUDGET,
        "heap_kilobytes": heap,
    }


def _heap(script: str, network: Network) -> int:
    """In kB."""
    words = set(_WORDS.findall(_COMMENTS_AND_EXAMPLES.sub("", script)))
    table = _TABLE_HEAP * 2 ** len(words).bit_length()
    rest = _BASE_HEAP + _LINK_HEAP * len(network.weights) + _STATE_HEAP * network.topology.states
    return math.ceil((table + rest) / 1024)


def _check_on(vehicle: VehicleModel, policy: Policy) -> None:
    """The test that the MAVLink bridge makes before it will fly a real aircraft."""
    if objections := objections_to(vehicle):
        raise InputError("; ".join(objections))
    low, high = vehicle.span("latency")
    delayed = vehicle.varying(latency=(low, min(high + _LATENCY, MAX_LATENCY)))
    if clearance_on(delayed, [policy]).objections:
        raise InputError(
            f"the policy {policy.name} fails on the --vehicle file, given that a script may add "
            f"{_LATENCY * 1000:.0f} ms of latency; evolve one for it with --conditions rough"
        )


def _write_step(network: Network) -> _Step:
    topology, nodes = network.topology, live_nodes(network)
    results = [*topology.outputs.tolist(), *topology.next_state.tolist()]
    reads = Counter([*results, *(source for node in nodes for source, _ in node.links)])
    del reads[BIAS]
    local = {slot for slot, _ in reads.most_common(_LOCALS)}
    inputs = dict(enumerate([*SLOT, *(f"state_{index}" for index in range(topology.states))], 1))

    names = {BIAS: number(1)} | {slot: f"given[{slot}]" for slot in inputs}
    statements = ["local nodes = {}"] if reads.keys() - local - inputs.keys() else []
    for slot in sorted(local & inputs.keys()):
        statements.append(f"local {inputs[slot]} = {names[slot]}")
        names[slot] = inputs[slot]
    stored = 0
    for node in nodes:
        stored += node.slot not in local
        names[node.slot] = name = f"node_{node.slot}" if node.slot in local else f"nodes[{stored}]"
        statements.append(f"{'local ' * (node.slot in local)}{name} = {expression(node, names, number)}")
    values = [names[slot] for slot in results]
    values[: len(ACTIONS)] = [f"within({name},\0{number(1)})" for name in values[: len(ACTIONS)]]
    statements.append(f"return {{{', '.join(values)}}}")

    instructions = _TICK_COST + _STATE_COST * topology.states
    instructions += sum(_NODE_COST[node.activation] + _LINK_COST * len(node.links) for node in nodes)
    instructions += _LOOKUP_COST * sum(count for slot, count in reads.items() if slot not in local)
    return _Step(statements, instructions)
