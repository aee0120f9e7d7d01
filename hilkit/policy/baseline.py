"""The linear controller that came with the 2008 RL Competition."""

from hilkit.policy.network import BIAS, SLOT, Network, NetworkBuilder

# For each action: its bias, and its gain on each observation that it reads.
BASELINE_GAINS: dict[str, tuple[float, dict[str, float]]] = {
    "aileron": (0.02, {"v": -0.0367, "y": -0.0196, "qx": -0.7475}),
    "elevator": (0.0, {"u": -0.0322, "x": -0.0185, "qy": 0.7904}),
    "rudder": (0.0, {"qz": -0.1969}),
    "collective": (0.23, {"w": 0.1348, "z": 0.0513}),
}


def baseline_network() -> Network:
    builder = NetworkBuilder()
    outputs = [
        builder.node([(BIAS, bias), *((SLOT[name], gain) for name, gain in gains.items())])
        for bias, gains in BASELINE_GAINS.values()
    ]
    return builder.build(outputs)
