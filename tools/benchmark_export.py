"""Times one step of exported C against onnxruntime's, and sizes the C for a Cortex-M4.

python tools/benchmark_export.py [POLICY...]
"""

import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from hilkit.firmware_export.export import export_policy
from hilkit.firmware_export.verify import STRICT, find_compiler
from hilkit.policy.policy import Policy, load_policy, shipped_names
from hilkit.policy.runner import PolicyRunner
from hilkit.policy.session import open_session

# Compiled apart from the policy, so that no step can be inlined or skipped.
_TIMER = r"""
#include <stdio.h>
#include <time.h>
#include "policy.h"

int main(void)
{
    enum { STEPS = 200000 };
    float observation[12] = {0.1f, -0.2f, 0.1f, 0.3f, -0.1f, 0.2f, 0.01f, 0.02f, 0.01f, 0.02f, 0.01f, 0.01f};
    float last_action[4] = POLICY_HOVER_ACTION, action[4];
    double best = 1e9;
    for (int round = 0; round < 7; round++) {
        policy_state state;
        const clock_t start = clock();
        for (int step = 0; step < STEPS; step++) {
            if (step % 100 == 0) policy_init(&state);
            if (policy_step(&state, observation, last_action, action)) return 1;
        }
        const double seconds = (double)(clock() - start) / CLOCKS_PER_SEC / STEPS;
        best = seconds < best ? seconds : best;
    }
    printf("%g\n", best);
    return 0;
}
"""


def time_c(folder: Path) -> float:
    (folder / "timer.c").write_text(_TIMER)
    build = [find_compiler() or "cc", *STRICT, "-O2", "timer.c", "policy.c", "-o", "timer"]
    subprocess.run(build, cwd=folder, check=True)
    return float(subprocess.check_output(folder / "timer"))


def time_python(policy: Policy) -> tuple[float, float]:
    """Seconds for `InferenceSession.run`, and for `PolicyRunner.act`."""
    session, runner = open_session(policy.onnx), PolicyRunner(policy)
    feed = {signal.name: np.zeros((1, signal.shape[1]), np.float32) for signal in session.get_inputs()}
    observation, action = np.zeros(12), np.zeros(4)
    plain, ours = (
        min(timeit.repeat(step, timer=time.process_time, number=5000, repeat=7)) / 5000
        for step in (lambda: session.run(None, feed), lambda: runner.act(observation, action))
    )
    return plain, ours


def main(names: list[str]) -> None:
    print("policy          weights  flash B  RAM B   C ns  onnxruntime ns  ratio  PolicyRunner ns")
    for policy in map(load_policy, names or shipped_names()):
        with tempfile.TemporaryDirectory() as folder:
            size = export_policy(policy, "c", Path(folder) / "policy.c").manifest["size"]
            compiled = time_c(Path(folder))
        plain, ours = time_python(policy)
        print(
            f"{policy.name:15} {size['weights']:7} {size.get('cortex_m4_flash_bytes', '?'):>8} "
            f"{size.get('cortex_m4_ram_bytes', '?'):>6} {compiled * 1e9:6.0f} {plain * 1e9:15.0f} "
            f"{plain / compiled:6.0f} {ours * 1e9:16.0f}"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
