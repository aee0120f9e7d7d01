"""The manifest: everything that whoever wires an exported policy into an autopilot must know."""

import hashlib
from collections import Counter
from dataclasses import asdict
from typing import Any

from hilkit import __version__
from hilkit.policy.network import BIAS, Activation
from hilkit.policy.nodes import live_nodes
from hilkit.policy.policy import Policy
from hilkit.state import ACTIONS, HOVER_ACTION, OBSERVATION_LIMITS, OBSERVATION_UNITS, OBSERVATIONS, PERIOD

FORMAT_VERSION = 1

_OBSERVED = (
    *(f"velocity {way}" for way in ("forward", "right", "down")),
    *(f"position minus target, {way}" for way in ("forward", "right", "down")),
    *(f"rate of {way}" for way in ("rolling right", "pitching nose up", "yawing right")),
    *(f"attitude quaternion, about half the angle of {way}" for way in ("roll", "pitch", "heading error")),
)
_POSITIVE_ACTIONS = ("rolls right", "pitches the nose down", "yaws right", "lifts")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def describe(policy: Policy) -> dict[str, Any]:
    """The part of a manifest that is the same in every format."""
    nodes = live_nodes(policy.network)
    sources = [source for node in nodes for source, _ in node.links]
    activations = Counter(node.activation for node in nodes if node.activation != Activation.LINEAR)
    observed = zip(OBSERVATIONS, OBSERVATION_UNITS, OBSERVATION_LIMITS, _OBSERVED, strict=True)
    return {
        "format_version": FORMAT_VERSION,
        "hilkit_version": __version__,
        "policy": {"name": policy.name, "method": policy.info.method, "sha256": checksum(policy.onnx)},
        "control_period": PERIOD,
        "frames": {
            "world": "north-east-down",
            "body": "forward-right-down; every observation is in this frame",
            "attitude": "body to world, turned back by the target's heading, with a positive scalar part",
        },
        "observations": [
            {"name": name, "unit": unit, "limit": limit, "meaning": meaning}
            for name, unit, limit, meaning in observed
        ],
        "actions": [
            {"name": name, "unit": "1", "limit": 1.0, "positive": positive}
            for name, positive in zip(ACTIONS, _POSITIVE_ACTIONS, strict=True)
        ],
        "start": {"state": [0.0] * policy.signature.states, "last_action": list(HOVER_ACTION)},
        "conditions_passed": [asdict(test) for test in policy.info.passed],
        "size": {"weights": len(sources), "nodes": len(nodes), "states": policy.signature.states},
        "operations_per_step": {
            "multiplications": sum(source != BIAS for source in sources),
            "additions": sum(max(0, len(node.links) - 1) for node in nodes),
            **{activation.name.lower(): count for activation, count in sorted(activations.items())},
        },
    }
