"""The reference firmware in QEMU, against the simulator on its UART."""

import json
import os
import subprocess
import sys

import pytest

from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.rollout import rollout
from hilkit.sim.vehicle import TEMPEST


def test_the_emulated_microcontroller_hovers_as_the_policy_does_in_process(need, root, tmp_path):
    for program in ("arm-none-eabi-gcc", "qemu-system-arm"):
        need(program)
    seconds = int(os.environ.get("HILKIT_FIRMWARE_SECONDS", 60))
    settings = [f"BUILD={tmp_path}", f"PYTHON={sys.executable}", f"DURATION={seconds}", "SEED=4"]
    command = [need("make"), "-s", "-C", root / "firmware_export", "--no-print-directory", "fly", *settings]
    # Unlike subprocess's own time-out, this one also ends what make started.
    command = ["timeout", "900", *command, "SIM_OPTIONS=--latency 50 --json"]
    flown = json.loads(subprocess.check_output(command))

    episodes = draw_episodes(TEMPEST.fixing(wind_u=3.0, wind_v=-2.0, latency=0.05), 1, 4)
    expected = rollout(load_policy("robust").network, episodes, steps=10 * seconds).returns[0]
    print(f"return in QEMU {flown['return']:.4f}, in process {expected:.4f}")
    assert (flown["steps"], flown["crashed"]) == (10 * seconds, False)
    assert flown["return"] == pytest.approx(expected, rel=1e-3)
