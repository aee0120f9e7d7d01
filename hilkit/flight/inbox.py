"""A watched folder: an ONNX file that is dropped into it is tested, and flown if it passes."""

import queue
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hilkit.errors import InputError
from hilkit.flight.pilot import NEVER, Pilot, Steps, Strategy
from hilkit.flight.select import is_policy_file
from hilkit.flight.supervision import beside
from hilkit.flight.swap import SHADOW_STEPS, TEST_VEHICLES, Candidate, bring_in, vet
from hilkit.policy.network import Network
from hilkit.policy.policy import Policy, load_policy
from hilkit.state import Array

_SCAN_PERIOD = (
    0.25  # s. A file is offered once it has not changed for so long, and again if it changes later.
)
_POLL_STEPS = 3
_TESTING_SECONDS = 1.0  # what a job is taken to last on a simulated clock


class Inbox:
    """Scans on a thread of its own. Files that were there at the start are left alone."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.arrivals: queue.SimpleQueue[Path] = queue.SimpleQueue()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._offered = self._scan()
        except OSError as error:
            raise InputError(f"cannot watch the folder {folder}: {error.strerror}") from None
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="hilkit inbox", daemon=True).start()

    def _scan(self) -> set[tuple[Path, int, int]]:
        facts = {path: path.stat() for path in self.folder.iterdir() if is_policy_file(path)}
        return {(path, fact.st_size, fact.st_ctime_ns) for path, fact in facts.items()}

    def _watch(self) -> None:
        before = self._offered
        while not self._closed.wait(_SCAN_PERIOD):
            with suppress(OSError):  # files and the folder itself may come and go
                now = self._scan()
                for path, *_ in sorted((now & before) - self._offered):
                    self.arrivals.put(path)
                self._offered, before = now & before, now

    def close(self) -> None:
        self._closed.set()


def vet_file(path: Path, incumbent: Policy | Network, vehicles: Array) -> Candidate:
    return vet(load_policy(path), incumbent, vehicles)


@dataclass(frozen=True)
class Watching:
    """Runs another strategy, or none, until a dropped file passes. The user named that, so it then stays."""

    inbox: Inbox
    strategy: Strategy | None

    def __call__(self, pilot: Pilot) -> Steps[None]:
        work = self.strategy(pilot) if self.strategy else pilot.wait(NEVER)
        pause = 0
        while True:
            candidate = yield from beside(pilot, work, self._next_candidate(pilot, pause))
            work, pause = self._fly(pilot, candidate), 2 * SHADOW_STEPS  # so that it gets to fly

    def _next_candidate(self, pilot: Pilot, pause: int) -> Steps[Candidate]:
        yield from pilot.wait(pause)
        candidate = None
        while candidate is None:
            yield from pilot.wait(_POLL_STEPS)
            if not self.inbox.arrivals.empty():
                path = self.inbox.arrivals.get()
                pilot.event("candidate", f"testing {path.name} on the fitted model")
                arguments = (path, pilot.active.policy, pilot.estimator.draw(TEST_VEHICLES, pilot.random))
                candidate = yield from pilot.background(_TESTING_SECONDS, vet_file, *arguments)
        return candidate

    def _fly(self, pilot: Pilot, candidate: Candidate) -> Steps[None]:
        yield from bring_in(pilot, candidate, named=True)
        pilot.status = ""
        if self.strategy and pilot.active.policy is not candidate.policy:
            yield from self.strategy(pilot)
