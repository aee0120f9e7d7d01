"""Writes a network as a few dense ONNX layers, since onnxruntime's time goes by the operator."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from hilkit.policy.network import BIAS, FIRST_INPUT, POLICY_INPUTS, Activation, Network
from hilkit.state import ACTIONS, OBSERVATIONS

PRODUCER = "hilkit"
OPSET = 17  # with this IR version, what onnxruntime has read since 1.12
IR_VERSION = 8
UNARY_OPERATORS = {Activation.TANH: "Tanh", Activation.RELU: "Relu", Activation.SIGMOID: "Sigmoid"}

Links = list[tuple[int, float]]  # (source slot, weight)


def write_onnx(network: Network, metadata: Mapping[str, str]) -> bytes:
    """The policy file of a network. Zero weights and nodes that nothing reads are left out."""
    topology = network.topology
    if topology.inputs != POLICY_INPUTS or len(topology.outputs) != len(ACTIONS):
        raise ValueError(f"a policy has {POLICY_INPUTS} inputs and {len(ACTIONS)} outputs")
    links = _live_links(network)
    activations = {slot: Activation(topology.activations[slot - topology.first_node]) for slot in links}
    uses = Counter(source for row in links.values() for source, _ in row)
    uses.update([*topology.outputs.tolist(), *topology.next_state.tolist()])
    # A plain sum that only a result reads becomes a column of that result's own layer.
    results = {*topology.outputs.tolist(), *topology.next_state.tolist()}
    last = {slot for slot in results if activations.get(slot) == Activation.LINEAR and uses[slot] == 1}

    graph = _Graph(topology.states)
    depth: dict[int, int] = {}
    layers = defaultdict(list)
    for slot in sorted(links.keys() - last):
        depth[slot] = 1 + max((depth.get(source, 0) for source, _ in links[slot]), default=0)
        layers[depth[slot], activations[slot]].append(slot)
    for (_, activation), slots in sorted(layers.items()):
        graph.hold(graph.activate(graph.dense([links[slot] for slot in slots]), activation), slots)

    def result(slots: list[int]) -> str:
        whole = graph.tensor_of(slots)
        return whole or graph.dense([links[slot] if slot in last else [(slot, 1.0)] for slot in slots])

    graph.activate(result(topology.outputs.tolist()), Activation.CLIP)
    graph.nodes[-1].output[0] = "action"
    inputs, outputs = [_signal("obs", len(OBSERVATIONS))], [_signal("action", len(ACTIONS))]
    if topology.states:
        graph.add("Identity", result(topology.next_state.tolist()))
        graph.nodes[-1].output[0] = "next_state"
        outputs.append(_signal("next_state", topology.states))
    if any("last_action" in node.input for node in graph.nodes):
        inputs.append(_signal("last_action", len(ACTIONS)))
    if topology.states:
        inputs.append(_signal("state", topology.states))

    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        producer_name=PRODUCER,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    helper.set_model_props(model, dict(metadata))
    return bytes(model.SerializeToString())


def _live_links(network: Network) -> dict[int, Links]:
    """The non-zero links of each node that an output or the next state depends on, by slot."""
    topology = network.topology
    needed = {*topology.outputs.tolist(), *topology.next_state.tolist()}
    live = {}
    for slot in reversed(range(topology.first_node, topology.slots)):
        if slot in needed:
            span = topology.links(slot - topology.first_node)
            pairs = zip(topology.sources[span].tolist(), network.weights[span].tolist(), strict=True)
            live[slot] = [(source, weight) for source, weight in pairs if weight]
            needed.update(source for source, _ in live[slot])
    return live


def _signal(name: str, width: int) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", width])


class _Graph:
    """ONNX nodes in the making, and which tensor holds each slot."""

    def __init__(self, states: int) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._slots: dict[str, Sequence[int]] = {}
        self._holder: dict[int, str] = {}
        self._joined: dict[tuple[str, ...], str] = {}
        start = FIRST_INPUT
        for name, width in ("obs", len(OBSERVATIONS)), ("last_action", len(ACTIONS)), ("state", states):
            self.hold(name, range(start, start + width))
            start += width

    def hold(self, tensor: str, slots: Sequence[int]) -> None:
        self._slots[tensor] = slots
        self._holder.update(dict.fromkeys(slots, tensor))

    def tensor_of(self, slots: list[int]) -> str | None:
        """The tensor that holds exactly these slots, if one does."""
        tensor = self._holder.get(slots[0])
        return tensor if tensor and list(self._slots[tensor]) == slots else None

    def add(self, operator: str, *inputs: str, **attributes: int) -> str:
        name = f"{operator.lower()}_{len(self.nodes)}"
        node = helper.make_node(operator, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(node)
        return name

    def constant(self, role: str, values: ArrayLike) -> str:
        name = f"{role}_{len(self.nodes)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def dense(self, columns: list[Links]) -> str:
        """One Gemm over just the tensors that these sums read."""
        read = {source for links in columns for source, _ in links} - {BIAS}
        tensors = tuple(dict.fromkeys(self._holder[source] for source in sorted(read))) or ("obs",)
        if tensors not in self._joined:
            self._joined[tensors] = self.add("Concat", *tensors, axis=1) if tensors[1:] else tensors[0]
        slots = [BIAS, *(slot for tensor in tensors for slot in self._slots[tensor])]
        row = {slot: index for index, slot in enumerate(slots)}
        matrix = np.zeros((len(slots), len(columns)))
        for column, links in enumerate(columns):
            for source, weight in links:
                matrix[row[source], column] += weight
        weights, bias = self.constant("weights", matrix[1:]), self.constant("bias", matrix[0])
        return self.add("Gemm", self._joined[tensors], weights, bias)

    def activate(self, tensor: str, activation: Activation) -> str:
        if activation == Activation.CLIP:
            return self.add("Clip", tensor, self.constant("low", -1), self.constant("high", 1))
        if activation == Activation.SQUARE:
            return self.add("Mul", tensor, tensor)
        return tensor if activation == Activation.LINEAR else self.add(UNARY_OPERATORS[activation], tensor)
