"""Hands pieces to workers, keeps each result as it arrives, and skips those that are already kept."""

import math
import queue
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeAlias

import numpy as np

from hilkit.campaign.pieces import CPU_SECONDS, Arrays, Piece, Store, perform
from hilkit.errors import InputError, RunError
from hilkit.flight.learner import Learner
from hilkit.state import Array

Progress: TypeAlias = Callable[[float, str], None]  # the share done, and what is going on

_REPORT_PERIOD = 1.0  # s


class Workers(Protocol):
    @property
    def room(self) -> int:
        """How many pieces may be under way at once."""

    def submit(self, piece: Piece) -> Any:
        """Returns a future, with `add_done_callback`."""

    def result(self, future: Any) -> Arrays: ...

    def close(self) -> None: ...


class LocalWorkers:
    """A process for each core. They start when needed, and end with this one however it ends."""

    def __init__(self, cores: int) -> None:
        self.room = cores
        self._idle: list[Learner] = []
        self._busy: dict[Any, Learner] = {}

    def submit(self, piece: Piece) -> Any:
        process = self._idle.pop() if self._idle else Learner(niceness=0, longest_job=math.inf)
        future = process.submit(perform, piece.work, piece.arguments)
        self._busy[future] = process
        return future

    def result(self, future: Any) -> Arrays:
        self._idle.append(self._busy.pop(future))
        return future.result()

    def close(self) -> None:
        for process in (*self._idle, *self._busy.values()):
            process.close()


class Runner:
    def __init__(self, store: Store, workers: Workers, progress: Progress) -> None:
        self._store, self._workers, self._progress = store, workers, progress
        self._waiting: deque[Piece] = deque()
        self._running: dict[str, tuple[Piece, Any]] = {}
        self._arrivals: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._known: set[str] = set()
        self._finished: set[str] = set()
        self._known_effort = self._finished_effort = self._share = 0.0
        self.unplanned = 0.0  # the effort of the pieces that cannot be stated until others have finished
        self.computed = self.reused = 0
        self.cpu_seconds: dict[str, float] = defaultdict(float)  # by kind of piece, reused ones included

    def queue(self, pieces: Iterable[Piece]) -> None:
        """Have pieces done whenever nothing that `results` waits for can use a worker."""
        for piece in pieces:
            if piece.key not in self._known:
                self._known.add(piece.key)
                self._known_effort += piece.effort
                if kept := self._store.load(piece):
                    self.reused += 1
                    self._count(piece, kept)
                else:
                    self._waiting.append(piece)

    def results(self, pieces: Sequence[Piece]) -> list[Arrays]:
        """Have these pieces done first, and wait for them."""
        self.queue(pieces)
        self._waiting.extendleft(piece for piece in reversed(pieces) if piece.key not in self._finished)
        for piece in pieces:
            while piece.key not in self._finished:
                self._advance()
        return [self._kept(piece) for piece in pieces]

    def joined(self, pieces: Sequence[Piece]) -> Arrays:
        """The results of like pieces, each array joined along its first axis."""
        parts = self.results(pieces)
        return {name: np.concatenate([np.atleast_1d(part[name]) for part in parts]) for name in parts[0]}

    def _kept(self, piece: Piece) -> Arrays:
        result = self._store.load(piece)
        if result is None:
            raise RunError(f"the stored piece {piece.key} has vanished; the same command makes it again")
        return result

    def _advance(self) -> None:
        room = self._workers.room
        while self._waiting and len(self._running) < room:
            piece = self._waiting.popleft()
            if piece.key not in self._finished and piece.key not in self._running:
                future = self._workers.submit(piece)
                self._running[piece.key] = piece, future
                future.add_done_callback(lambda _, key=piece.key: self._arrivals.put(key))
        with suppress(queue.Empty):
            self._collect(*self._running.pop(self._arrivals.get(timeout=_REPORT_PERIOD)))
        doing = ", ".join(dict.fromkeys(piece.kind for piece, _ in self._running.values()))
        self._share = max(self._share, self._finished_effort / (self._known_effort + self.unplanned))
        state = doing if room else "waiting for a worker"
        self._progress(self._share, f"{len(self._finished)} pieces kept" + f"; {state}" * bool(state))

    def _collect(self, piece: Piece, future: Any) -> None:
        try:
            result = self._workers.result(future)
        except (InputError, RunError, MemoryError) as error:
            cause = str(error) or "out of memory"
            raise RunError(f"a piece ({piece.kind}) failed: {cause}. Finished pieces are kept") from error
        self._store.save(piece, result)
        self.computed += 1
        self._count(piece, result)

    def _count(self, piece: Piece, result: Arrays) -> None:
        self._finished.add(piece.key)
        self._finished_effort += piece.effort
        self.cpu_seconds[piece.kind] += float(result[CPU_SECONDS])


def batches(count: int, most: int) -> list[Array]:
    """The numbers below `count`, in the fewest equal batches of at most `most`."""
    return np.array_split(np.arange(count), -(-count // max(most, 1))) if count else []
