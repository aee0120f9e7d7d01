"""What serves the pilot in a real flight: onnxruntime, the learner's process, the log and the archive."""

import itertools
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

from hilkit.flight.archive import Archive
from hilkit.flight.learner import Learner, run_here
from hilkit.flight.pilot import Seat
from hilkit.flight.seats import OnnxSeat, WatchedSeat, open_seat
from hilkit.logs.writer import FlightLog
from hilkit.policy.network import Network
from hilkit.policy.policy import Policy
from hilkit.sim.vehicle import VehicleModel
from hilkit.sim.vehicle_file import save_vehicle

Result = TypeVar("Result")

_PATIENCE = 0.02  # s to wait for a policy's answer
_SIMULATED_PATIENCE = 2.0  # on a simulated clock nothing is late, but a policy may still hang
_UNREAD_EVENTS = 1000


@dataclass(frozen=True)
class Event:
    time: float
    kind: str
    text: str


@dataclass(frozen=True)
class Swap:
    time: float
    policy: str


class FlightCrew:
    def __init__(self, simulated_delays: bool) -> None:
        self.simulated_delays = simulated_delays
        self.log: FlightLog | None = None
        self.archive: Archive | None = None
        self.time = 0.0  # of the latest reading
        self.swaps: list[Swap] = []
        self.unread: deque[Event] = deque(maxlen=_UNREAD_EVENTS)  # for the display to take
        self._learner: Learner | None = None
        self._loader = ThreadPoolExecutor(1, "hilkit loader")
        self._indices, self._models = itertools.count(), itertools.count(1)
        self._watched: list[WatchedSeat] = []
        self._problems: set[str] = set()
        self._saved: set[int] = set()

    def seat(self, policy: Policy | Network, name: str) -> Seat:
        patience = _SIMULATED_PATIENCE if self.simulated_delays else _PATIENCE
        seat = open_seat(policy, name, next(self._indices), patience)
        if isinstance(seat, WatchedSeat):
            self._watched.append(seat)
        return seat

    def prepare(self, policy: Policy) -> Future[Seat]:
        if self.simulated_delays:
            return run_here(self.seat, policy, policy.name)
        return self._loader.submit(self.seat, policy, policy.name)

    def submit(self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        if self.simulated_delays:
            return run_here(job, *arguments)
        self._learner = self._learner or Learner()
        return self._learner.submit(job, *arguments)

    def event(self, kind: str, text: str, **numbers: float) -> None:
        self.unread.append(Event(self.time, kind, text))
        if self.log:
            self.log.event(self.time, kind, text, **numbers)

    def enrol(self, seat: OnnxSeat) -> None:
        if self.log:
            self.log.policy(seat.index, seat.name, seat.file.onnx)

    def keep_policy(self, seat: OnnxSeat) -> None:
        if self.archive and hash(seat.file.onnx) not in self._saved:
            self._saved.add(hash(seat.file.onnx))
            self.archive.save(f"{len(self._saved)}-{seat.name[:80]}.onnx", seat.file.save)

    def took_seat(self, kind: str, seat: Seat, text: str, **numbers: float) -> None:
        running = cast(OnnxSeat, seat)
        if kind == "shadow":
            self.enrol(running)
        elif kind != "switch":
            self.swaps.append(Swap(self.time, seat.name))
            self.keep_policy(running)
        self.event(kind, text, policy=running.index, **numbers)

    def keep_model(self, model: VehicleModel) -> None:
        if self.archive:
            notes = [f"Fitted in flight, as of {self.time:.1f} s."]
            self.archive.save(f"model-{next(self._models)}.toml", partial(save_vehicle, model, notes=notes))

    def report_problems(self) -> None:
        """Tell of a full or slow disk, once."""
        for writer in (self.log, self.archive):
            if writer and writer.problem and type(writer).__name__ not in self._problems:
                self._problems.add(type(writer).__name__)
                self.event("disk", writer.problem)

    def close(self) -> None:
        self._loader.shutdown()
        for part in (*self._watched, self._learner, self.log, self.archive):
            if part:
                part.close()
        self.report_problems()
