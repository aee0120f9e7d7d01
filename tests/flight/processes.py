"""Helpers for tests that watch a real `hilkit fly` process."""

import subprocess
import sys
import time
from contextlib import contextmanager

import psutil


@contextmanager
def flying(folder, *arguments):
    command = [sys.executable, "-m", "hilkit", "fly", "--sim", *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(stream, wanted):
    """The first line that satisfies `wanted`."""
    return next(line for line in stream if wanted(line))


def eventually(probe, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
