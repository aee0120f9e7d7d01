"""Speed of reading logs against pymavlink and pyulog, and peak memory on very large ones.

python -m tools.benchmark_logs [--megabytes 1000] [LOG...]
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from pymavlink import DFReader, mavutil
from pyulog import ULog

from hilkit.logs import ardupilot, px4, tlog
from hilkit.logs.export import write_csv
from hilkit.logs.read import read_log
from hilkit.logs.writer import FlightLog, TickRecord
from tools import sample_logs

_SPEED_BYTES = 8 << 20


def _seconds(job: Callable[[Path], object], path: Path, repeats: int) -> float:
    def once() -> float:
        start = time.process_time()
        job(path)
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def _pymavlink(path: Path) -> object:
    """The same fields, through pymavlink's index of message types, which is its fastest way."""
    opener = {".log": DFReader.DFReader_text, ".tlog": mavutil.mavlink_connection}
    reader = opener.get(path.suffix, DFReader.DFReader_binary)(str(path))
    wanted = tlog.WANTED if path.suffix == ".tlog" else {**ardupilot.WANTED, "PARM": ("Name", "Value")}
    kinds, rows = set(wanted), []
    while message := reader.recv_match(type=kinds):
        if message.get_type() in wanted:
            present = message.get_fieldnames()
            rows.append([getattr(message, name) for name in wanted[message.get_type()] if name in present])
    return rows


def _pyulog(path: Path) -> object:
    return ULog(str(path), list(px4.WANTED))


def compare(path: Path) -> None:
    other = _pyulog if path.suffix == ".ulg" else _pymavlink
    ours = _seconds(read_log, path, 4)
    with contextlib.redirect_stdout(sys.stderr):
        theirs = _seconds(other, path, 2)
    speed = path.stat().st_size / ours / 1e6
    print(f"{path.name:32} {speed:5.0f} MB/s, {theirs / ours:5.1f} times {other.__name__[1:]}")


def _repeated(path: Path, file: sample_logs.File, size: int) -> Path:
    with path.open("wb") as out:
        out.write(file.head)
        while out.tell() < size:
            out.write(file.body)
    return path


def _autopilot_logs(folder: Path, size: int) -> Iterator[Path]:
    made = sample_logs.flight(120)
    yield _repeated(folder / "made.bin", sample_logs.dataflash(made), size)
    yield _repeated(folder / "made.log", sample_logs.dataflash(made, text=True), size)
    yield _repeated(folder / "made.tlog", sample_logs.tlog(made), size)
    yield _repeated(folder / "made.ulg", sample_logs.ulog(made), size)


def _own_logs(folder: Path, size: int) -> Iterator[Path]:
    small = folder / "small.ulg"
    small.write_bytes(bytes(sample_logs.ulog(sample_logs.flight(120))))
    table = read_log(small)
    write_csv(table, folder / "small.csv")
    head, _, body = (folder / "small.csv").read_bytes().partition(b"\n")
    yield _repeated(folder / "made.csv", sample_logs.File(head + b"\n", body), size)
    with FlightLog(folder / "hilkit.ulg", {}) as log:
        for tick in range(size // 460):
            row = 5 * tick % len(table.time)
            observation, action = table.observations[row], table.actions[row]
            log.tick(TickRecord(tick / 10, observation, action, action, np.zeros(4), -1.0, truth=observation))
            log.estimate(tick / 10, "wind", {"u": 3.0, "v": -2.0})
    yield log.path


def peak_memory(path: Path) -> None:
    """Of a whole `hilkit inspect`, in a process of its own."""
    command = [sys.executable, "-m", "hilkit", "inspect", str(path)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    print(
        f"{path.name:32} {path.stat().st_size / 1e6:5.0f} MB in {usage.ru_utime + usage.ru_stime:4.1f} s, "
        f"peak memory {usage.ru_maxrss * 1024 / 1e6:4.0f} MB" + (" FAILED" if status else "")
    )
    path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path, help="real logs to time as well")
    parser.add_argument("--megabytes", type=int, default=1000, help="size of the large logs; 0 for none")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, size = Path(name), arguments.megabytes * 10**6
        # Memory comes first: a child's peak starts from its parent's size.
        for logs in (_autopilot_logs, _own_logs) if size else ():
            for path in logs(folder, size):
                peak_memory(path)
        for path in (*_autopilot_logs(folder, _SPEED_BYTES), *arguments.logs):
            compare(path)


if __name__ == "__main__":
    main()
