"""Writes a network as a few dense ONNX layers, since onnxruntime's time goes by the operator."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from hilkit.policy.network import FIRST_INPUT, POLICY_INPUTS, Activation, Network
from hilkit.policy.nodes import Links, layers_of, live_nodes, sources_of, weight_matrix
from hilkit.state import ACTIONS, OBSERVATIONS

PRODUCER = "hilkit"
OPSET = 17  # with this IR version, what onnxruntime has read since 1.12
IR_VERSION = 8
UNARY_OPERATORS = {Activation.TANH: "Tanh", Activation.RELU: "Relu", Activation.SIGMOID: "Sigmoid"}


def write_onnx(network: Network, metadata: Mapping[str, str]) -> bytes:
    """The policy file of a network. Zero weights and nodes that nothing reads are left out."""
    topology = network.topology
    if topology.inputs != POLICY_INPUTS or len(topology.outputs) != len(ACTIONS):
        raise ValueError(f"a policy has {POLICY_INPUTS} inputs and {len(ACTIONS)} outputs")
    nodes = live_nodes(network)
    results = [*topology.outputs.tolist(), *topology.next_state.tolist()]
    uses = Counter([*results, *(source for node in nodes for source, _ in node.links)])
    # A plain sum that only one result reads becomes a column of that result's own layer.
    last = {
        node.slot: node.links
        for node in nodes
        if node.activation == Activation.LINEAR and uses[node.slot] == 1 and node.slot in results
    }
    graph = _Graph(topology.states)
    for layer in layers_of(node for node in nodes if node.slot not in last):
        for activation in sorted({node.activation for node in layer}):
            alike = [node for node in layer if node.activation == activation]
            tensor = graph.activate(graph.dense([node.links for node in alike]), activation)
            graph.hold(tensor, [node.slot for node in alike])

    def result(slots: list[int]) -> str:
        return graph.tensor_of(slots) or graph.dense([last.get(slot, ((slot, 1.0),)) for slot in slots])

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
        tensors = tuple(dict.fromkeys(self._holder[source] for source in sources_of(columns))) or ("obs",)
        if tensors not in self._joined:
            self._joined[tensors] = self.add("Concat", *tensors, axis=1) if tensors[1:] else tensors[0]
        matrix = weight_matrix(columns, [slot for tensor in tensors for slot in self._slots[tensor]])
        weights, bias = self.constant("weights", matrix[1:]), self.constant("bias", matrix[0])
        return self.add("Gemm", self._joined[tensors], weights, bias)

    def activate(self, tensor: str, activation: Activation) -> str:
        if activation == Activation.CLIP:
            return self.add("Clip", tensor, self.constant("low", -1), self.constant("high", 1))
        if activation == Activation.SQUARE:
            return self.add("Mul", tensor, tensor)
        return tensor if activation == Activation.LINEAR else self.add(UNARY_OPERATORS[activation], tensor)
