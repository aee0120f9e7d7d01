"""The learner's process: it runs one job at a time at the lowest priority, and cannot outlive the flight."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from hilkit.errors import RunError

Result = TypeVar("Result")

LONGEST_JOB = 600.0  # s, with room for compiling on a slow computer


def run_here(job: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Do a job at once, as on a simulated clock."""
    future: Future[Result] = Future()
    try:
        future.set_result(job(*arguments))
    except Exception as error:  # a failed job costs a candidate, never the flight
        future.set_exception(error)
    return future


class Learner:
    """Hands jobs to the process from a thread, and starts a new process if the last one died."""

    def __init__(self, niceness: int = 19, longest_job: float = LONGEST_JOB) -> None:
        self._niceness, self._longest_job = niceness, min(longest_job, threading.TIMEOUT_MAX)
        self._jobs: queue.SimpleQueue[tuple[Future[Any], bytes] | None] = queue.SimpleQueue()
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="hilkit learner", daemon=True)
        self._thread.start()

    def submit(self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future: Future[Result] = Future()
        self._jobs.put((future, pickle.dumps((job, arguments))))
        return future

    def _running(self) -> subprocess.Popen[bytes]:
        with self._starting:
            if self._closed:
                raise EOFError
            if self._process is None or self._process.poll() is not None:
                self._stop()
                # -P keeps the working folder off the path, and the path then finds this very hilkit.
                path = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": path},
                    process_group=0,  # Ctrl-C is the flight's to handle
                )
                niceness = os.getpriority(os.PRIO_PROCESS, 0) + self._niceness
                os.setpriority(os.PRIO_PROCESS, self._process.pid, min(niceness, 19))
            return self._process

    def _serve(self) -> None:
        for future, message in iter(self._jobs.get, None):
            try:
                result, error = self._ask(message)
            except Exception:  # a broken pipe, or an answer cut short
                result, error = None, RunError("the learner died; the next job starts a new one")
                with self._starting:
                    self._stop()
            if error is None:
                future.set_result(result)
            else:
                future.set_exception(error)

    def _ask(self, message: bytes) -> Any:
        process = self._running()
        assert process.stdin and process.stdout
        deadline = threading.Timer(self._longest_job, process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        finally:
            deadline.cancel()

    def _stop(self) -> None:
        if self._process is not None:
            with suppress(OSError), self._process:
                self._process.kill()
            self._process = None

    def close(self) -> None:
        with self._starting:
            self._closed = True
            self._stop()
        self._jobs.put(None)
        self._thread.join()


def _listen(source: IO[bytes], messages: queue.SimpleQueue[bytes]) -> None:
    """Pass on jobs until the pipe closes, as it does however the flight's process ends."""
    try:
        while True:
            messages.put(pickle.load(source))
    finally:
        os._exit(0)


def _work() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the answers
    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(sys.stdin.buffer, messages), daemon=True).start()
    with suppress(BrokenPipeError):
        while True:
            job, arguments = pickle.loads(messages.get())
            done = run_here(job, *arguments)
            pickle.dump((None, done.exception()) if done.exception() else (done.result(), None), answers)
            answers.flush()
    os._exit(0)


if __name__ == "__main__":
    _work()
