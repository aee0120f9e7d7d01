"""The flight loop's timing and memory, as a user meets them: `python -m tools.benchmark_flight`."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import click
import psutil

FLY = [sys.executable, "-m", "hilkit", "fly", "--sim", "--wind", "3,-2", "--seed", "1", "--json"]


def _watch(folder: str, *options: str) -> None:
    start = time.perf_counter()
    with psutil.Popen(
        [*FLY, *options], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as flight:
        lines = (line for line in flight.stderr if "position" in line)
        next(lines)
        first, at_first = time.perf_counter(), sum(flight.cpu_times()[:2])
        memory, learning = [], 0.0
        for _ in lines:
            with suppress(psutil.Error):
                memory.append(flight.memory_info().rss / 1e6)
                share = (sum(flight.cpu_times()[:2]) - at_first) / (time.perf_counter() - first)
                learning = max(learning, sum(sum(child.cpu_times()[:2]) for child in flight.children()))
        result = json.load(flight.stdout)
    seconds, memory = time.perf_counter() - first, [size for size in memory if size]
    click.echo(
        f"{' '.join(options)}\n"
        f"  first tick after {first - start:.2f} s; {result['steps'] / 10 / seconds:.0f} times real time\n"
        f"  99% of ticks within {result['tick_ms_p99']:.3f} ms; {result['missed_deadlines']} missed\n"
        f"  the flight used {share:.1%} of a core and its learner {learning / seconds:.1%}\n"
        f"  swaps at {[swap['time'] for swap in result['swaps']][:5]} s\n"
        f"  memory {memory[len(memory) // 4]:.0f} MB after a quarter, {memory[-1]:.0f} MB at the end"
    )


@click.command()
@click.option("--seconds", default=600, help="Of the real-time flight.")
@click.option("--adapt", default="complete", help="Its strategy; eant keeps the learner busy throughout.")
@click.option("--hours", default=10.0, help="Of the flight at full speed.")
def main(seconds: int, adapt: str, hours: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [*FLY, "--speed", "max", "--adapt", adapt], cwd=folder, capture_output=True, check=True
        )
        if seconds:
            _watch(folder, "--duration", str(seconds), "--adapt", adapt)
        if hours:
            _watch(folder, "--duration", str(3600 * hours), "--speed", "max", "--adapt", adapt)


if __name__ == "__main__":
    main()
