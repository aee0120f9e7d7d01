"""Writes a network as a C99 header and source that need no library, no heap and no global state."""

from itertools import groupby
from operator import attrgetter

from hilkit import __version__
from hilkit.firmware_export.examples import Examples
from hilkit.firmware_export.source import (
    activated,
    braced,
    expression,
    fill,
    functions_for,
    harmless,
    identifier,
    number,
    wrap,
)
from hilkit.policy.network import Activation
from hilkit.policy.nodes import Node, layers_of, live_nodes, sources_of, weight_matrix
from hilkit.policy.policy import Policy
from hilkit.state import ACTIONS, HOVER_ACTION, OBSERVATION_LIMITS, OBSERVATIONS, PERIOD

# Flash on a Cortex-M4, in bytes, of a weight written out in a sum, of fetching one of a matrix's
# sources, and of the loops around it.
_WRITTEN_OUT_BYTES = 13
_SOURCE_BYTES = 8
_LOOP_BYTES = 100
_MOST_WRITTEN_OUT = 2000  # weights in a layer: compilers slow down sharply on longer functions
_VECTOR = 4  # matrices are padded to a multiple of this width, at which compilers vectorise their loops

# Those that are not needed are left out, since compilers warn of them.
_FUNCTIONS = {
    Activation.TANH: """\
/* The simulator's own rational form, within 2e-8 of tanh. */
static inline float tanh_of(float value)
{
    const float x = within(value, 9.0f), s = x * x;
    return x * (1.0f + s * (0.133802987f + s * (3.49473571e-3f + s * (2.05957006e-5f + s * 1.33375062e-8f))))
        / (1.0f + s * (0.467136161f + s * (2.58737064e-2f + s * (3.28426707e-4f + s * 7.76923687e-7f))));
}
""",
    Activation.RELU: "static inline float relu_of(float x) { return x < 0.0f ? 0.0f : x; }\n",
    Activation.SIGMOID: (
        "static inline float sigmoid_of(float x) { return 0.5f + 0.5f * tanh_of(0.5f * x); }\n"
    ),
    Activation.CLIP: "static inline float clip_of(float x) { return within(x, 1.0f); }\n",
    Activation.SQUARE: "static inline float square_of(float x) { return x * x; }\n",
}


def write_c(policy: Policy, examples: Examples, stem: str) -> tuple[str, str]:
    """The source and the header. The header is `harmless(stem).h`, and names start `identifier(stem)_`."""
    topology = policy.network.topology
    program = _Program(topology.states)
    nodes = live_nodes(policy.network)
    for layer in layers_of(nodes):
        program.add(sorted(layer, key=attrgetter("activation")))
    slots = [*topology.outputs, *topology.next_state]
    results = [f"    result[{index}] = {program.names[slot]};" for index, slot in enumerate(slots)]
    prefix = identifier(stem)
    values = {
        "name": harmless(policy.name),
        "version": __version__,
        "header": f"{harmless(stem)}.h",
        "prefix": prefix,
        "PREFIX": prefix.upper(),
        "period": _literal(PERIOD),
        "states": topology.states,
        "state_room": max(1, topology.states),
        "hover_action": ", ".join(map(_literal, HOVER_ACTION)),
        "limits": wrap(", ".join(map(_literal, OBSERVATION_LIMITS)), 4, hanging=0),
        "functions": functions_for(nodes, _FUNCTIONS),
        "tables": "".join(program.tables),
        "values": f"    float value[{len(program.places)}];\n" if program.places else "",
        "statements": "\n".join([*program.statements, "", *results]),
        "examples": "\n".join(braced(map(_literal, row), 4) for row in examples.stored().rows),
    }
    return fill("policy.c", **values), fill("policy.h", **values)


def _literal(value: float) -> str:
    return f"{number(value)}f"


class _Program:
    """The body of the step function. What matrices read and write lives in its array `value`."""

    def __init__(self, states: int) -> None:
        self.tables: list[str] = []
        self.statements: list[str] = []
        self.places: dict[int, int] = {}
        inputs = [f"observation[{name.upper()}]" for name in OBSERVATIONS]
        inputs += [f"last_action[{name.upper()}]" for name in ACTIONS]
        inputs += [f"state->values[{index}]" for index in range(states)]
        self.names = dict(enumerate([_literal(1), *inputs]))

    def add(self, layer: list[Node]) -> None:
        """As a matrix or as sums written out, whichever is smaller."""
        sources = sources_of(node.links for node in layer)
        weights = sum(len(node.links) for node in layer)
        width = -(-len(layer) // _VECTOR) * _VECTOR
        matrix_bytes = 4 * (1 + len(sources)) * width + _SOURCE_BYTES * len(sources) + _LOOP_BYTES
        self.statements.append("")
        if sources and (matrix_bytes < _WRITTEN_OUT_BYTES * weights or weights > _MOST_WRITTEN_OUT):
            self._add_matrix(layer, sources, width)
            return
        for node in layer:
            self.names[node.slot] = name = f"node_{node.slot}"
            self.statements.append(wrap(f"const float {name} = {expression(node, self.names, _literal)};", 4))

    def _place(self, slot: int) -> str:
        self.places[slot] = len(self.places)
        return f"value[{self.places[slot]}]"

    def _add_matrix(self, layer: list[Node], sources: list[int], width: int) -> None:
        for source in sources:
            if source not in self.places:
                self.statements.append(f"    {self._place(source)} = {self.names[source]};")
        start = len(self.places)
        self.names.update({node.slot: self._place(node.slot) for node in layer})
        matrix = weight_matrix([node.links for node in layer] + [()] * (width - len(layer)), sources)
        index = len(self.tables) + 1
        table = fill(
            "layer.c",
            index=index,
            nodes=len(layer),
            width=width,
            rows=len(sources),
            place_type="unsigned short" if len(self.places) <= 0xFFFF else "unsigned long",
            places=wrap(", ".join(str(self.places[source]) for source in sources), 4, hanging=0),
            biases=wrap(", ".join(map(_literal, matrix[0])), 4, hanging=0),
            weights="\n".join(braced(map(_literal, row), 4) for row in matrix[1:]),
            start=start,
        )
        self.tables.append(table)
        self.statements.append(f"    sum_layer_{index}(value);")
        for activation, run in groupby(layer, key=attrgetter("activation")):
            places = [self.places[node.slot] for node in run]
            if activation != Activation.LINEAR:
                loop = f"for (int i = {places[0]}; i <= {places[-1]}; i++)"
                self.statements.append(f"    {loop} value[i] = {activated(activation, 'value[i]')};")
