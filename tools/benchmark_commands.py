"""Times each command on a small and a tenfold job: `python -m tools.benchmark_commands`.

Each runs as a new process, as from a shell, and again inside this one, which is what the Python API costs.
"""

import io
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress

import click

from hilkit.cli.main import main as hilkit

# A command line, and what stands for {} in the small and in the tenfold job.
JOBS = (
    ("--help", ("",)),
    ("fly --sim --wind 3,-2 --speed max --seed 1 --excite noise --duration {} --log {}.ulg", ("600", "6000")),
    ("evaluate robust --episodes {}", ("1000", "10000")),
    ("evolve --wind 3,-2 --seed 0 --evaluations {} -o evolved.onnx", ("1600", "16000")),
    ("inspect {}.ulg", ("600", "6000")),
    ("fit {}.ulg -o fitted.toml", ("600", "6000")),
    ("replay {}.ulg --csv table.csv", ("600", "6000")),
    ("report {}.ulg -o page.html", ("600", "6000")),
    ("export robust --format onnx -o exported", ("",)),
    ("export robust --format c -o exported", ("",)),
    ("export robust --format lua -o exported", ("",)),
)


def _seconds(arguments: list[str]) -> tuple[float, float]:
    """The better of two runs, since the first may compile: as a process, and in this one."""
    apart, within = [], []
    for _ in range(2):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "hilkit", *arguments], capture_output=True, check=True)
        apart.append(time.perf_counter() - start)
        start = time.perf_counter()
        with suppress(SystemExit), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            hilkit(arguments)
        within.append(time.perf_counter() - start)
    return min(apart), min(within)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for command, sizes in JOBS:
            times = (_seconds(command.replace("{}", size).split()) for size in sizes)
            click.echo(f"{command}: " + ", ".join(f"{apart:.2f} s ({within:.2f})" for apart, within in times))


if __name__ == "__main__":
    main()
