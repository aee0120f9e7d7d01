"""Times the bridge from a state's arrival to its command's departure, the physics side and the codec.

python -m tools.benchmark_mavlink [SECONDS]
"""

import contextlib
import math
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as dialect

from hilkit.flight.vehicle import Reading
from hilkit.mavlink.codec import Parser
from hilkit.mavlink.connect import open_vehicle
from hilkit.mavlink.link import Link
from hilkit.mavlink.options import LinkOptions
from hilkit.mavlink.serve import ServeOptions, open_physics
from hilkit.mavlink.transports import open_transport
from hilkit.mavlink.url import parse_url
from hilkit.policy.policy import load_policy
from hilkit.policy.runner import PolicyRunner
from hilkit.state import HOVER_ACTION, PERIOD, Array

_RECORDING = Path(__file__).parents[1] / "tests" / "data" / "autopilots" / "px4_link.tlog"
_SIMULATED = 30.0  # s for each protocol


def _clocks() -> Array:
    return np.array([time.perf_counter(), time.thread_time()])


def time_bridge(url: str, seconds: float) -> Array:
    """Wall and CPU seconds [ticks, 2] of each real-time tick, from waking to sending, without the policy."""
    command = [sys.executable, "-m", "hilkit", "sim", "--serve", "mavlink", "--at", url, "--wind", "3,-2"]
    policy, woke, wait = load_policy("robust"), _clocks(), Link.wait
    times: list[Array] = []
    runner, action = PolicyRunner(policy), np.array(HOVER_ACTION)

    def noting_wait(link: Link, timeout: float) -> None:
        wait(link, timeout)
        woke[:] = _clocks()

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(server.kill)
        stack.enter_context(mock.patch.object(Link, "wait", noting_wait))
        address = next(line for line in server.stderr or () if line.startswith("Serving")).split()[-1]
        options = LinkOptions(address.replace("in:", "out:"), commands="rates")
        companion = stack.enter_context(contextlib.closing(open_vehicle(options, policies=[policy])))
        while len(times) < seconds / PERIOD:
            woke[:] = _clocks()
            companion.wait()
            reading = companion.observe()
            assert isinstance(reading, Reading), reading
            if reading.in_control:
                observed = _clocks()
                action = runner.act(reading.observation, action)
                decided = _clocks()
                companion.act(action)
                times.append(observed - woke + _clocks() - decided)
    return np.array(times)


def _ardupilot_peer(url: str, stack: contextlib.ExitStack) -> Callable[[int], Any]:
    peer, address = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)), parse_url(url)
    peer.connect((address.host, address.port))

    def answer(count: int) -> None:
        if count:
            peer.recv(1000)
        pulses = [1300 + count // 2 % 7] * 3 + [1500, 0, 0, 0, 1700] + [0] * 8  # changing at 400 Hz
        peer.send(struct.pack("<HHI16H", 18458, 800, count, *pulses))

    return answer


def _mavlink_peer(protocol: str, url: str, stack: contextlib.ExitStack) -> Callable[[int], Any]:
    peer = stack.enter_context(contextlib.closing(Link(open_transport(parse_url(url)), 1, 1)))

    def answer(count: int) -> None:
        messages = {frame.name: frame.read() for frame in peer.receive()}
        if "HIL_SENSOR" in messages:
            controls = [1, 0, *[-0.5 + count % 7 / 100] * 3, *[0] * 11]
            peer.send(
                "HIL_ACTUATOR_CONTROLS",
                time_usec=messages["HIL_SENSOR"].time_usec,
                controls=controls,
                mode=129,
            )
        elif protocol == "mavlink":
            peer.send("SET_ATTITUDE_TARGET", type_mask=128, thrust=0.616)

    return answer


def time_physics(protocol: str, url: str) -> float:
    """Simulated seconds for each second of CPU time in the physics side, its system calls included."""
    physics, address = open_physics(ServeOptions(protocol, url, speed=math.inf, seed=0))
    reach, spent, count = str(address).replace("in:", "out:"), 0.0, 0
    with contextlib.closing(physics), contextlib.ExitStack() as stack:
        answer = (
            _ardupilot_peer(reach, stack)
            if protocol == "ardupilot"
            else _mavlink_peer(protocol, reach, stack)
        )
        while physics.airframe.time < _SIMULATED:
            answer(count)
            if protocol == "mavlink":  # nothing steers it here, so it is kept from drifting off
                physics.airframe.state[:9] = 0
            began = time.thread_time()
            physics.advance()
            spent, count = spent + time.thread_time() - began, count + 1
    return _SIMULATED / spent


def time_codecs() -> tuple[float, float]:
    """Seconds a message for hilkit and for pymavlink to read all fields of a recorded PX4 link."""
    stream = b"".join(frame.raw for frame in Parser().feed(_RECORDING.read_bytes()) if frame.name)

    def best(read: Callable[[], list[Any]]) -> float:
        times = []
        for _ in range(20):
            began = time.thread_time()
            count = len(read())
            times.append((time.thread_time() - began) / count)
        return min(times)

    ours = best(lambda: [frame.read() for frame in Parser().feed(stream)])
    return ours, best(lambda: dialect.MAVLink(None).parse_buffer(stream))


def main() -> None:
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 60.0
    for protocol, url in (("mavlink", "udpin:0"), ("px4", "tcpin:0"), ("ardupilot", "udpin:0")):
        print(f"physics side, {protocol}: {time_physics(protocol, url):.0f} times real time")
    ours, theirs = time_codecs()
    print(f"reading a message: {1e6 * ours:.1f} µs, against {1e6 * theirs:.1f} µs for pymavlink")
    for url in ("udpin:0", "tcpin:0", "pty") if seconds else ():
        median, high = 1000 * np.percentile(time_bridge(url, seconds), [50, 99], axis=0)
        print(f"bridge, {url[:3]}: median {median[0]:.2f} ms, 99% {high[0]:.2f} ms ({high[1]:.2f} ms of CPU)")


if __name__ == "__main__":
    main()
