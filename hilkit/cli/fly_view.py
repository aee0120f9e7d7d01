"""What a flight shows: a live view on a terminal, and plain lines in a pipe.

The loop only leaves a snapshot. A thread draws it, so a stalled terminal never holds up a tick.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

from hilkit.flight.crew import Event
from hilkit.flight.loop import FlightLoop
from hilkit.identify.wind import WindEstimate
from hilkit.logs.recording import roll_and_pitch
from hilkit.logs.writer import TickRecord
from hilkit.state import PERIOD, attitude_of, heading_of, to_world

_FRAME_PERIOD = 0.19  # s of wall time
_LINE_PERIOD = 0.95
_COST_STEPS = 50  # the cost shown is the mean of these
_HISTORY, _BARS = 48, "▁▂▃▄▅▆▇█"
_QUIET = ("shadow", "switch", "trial", "end")  # kinds of event that only the log keeps
_PATIENCE = 2.0  # s to wait for a stalled terminal at the end


@dataclass(frozen=True)
class Snapshot:
    record: TickRecord
    total: float
    cost: float
    history: tuple[float, ...]
    wind: WindEstimate
    policy: str
    status: str

    def facts(self) -> dict[str, str]:
        observation = self.record.observation
        attitude = attitude_of(observation)
        north, east, down = to_world(attitude, observation[3:6])
        roll, pitch, yaw = map(math.degrees, (*roll_and_pitch(attitude), heading_of(attitude)))
        (u, v), (u_sd, v_sd) = self.wind.wind, self.wind.deviation
        return {
            "position": f"north {north:+6.2f}  east {east:+6.2f}  up {-down:+6.2f} m",
            "attitude": f"roll {roll:+5.1f}  pitch {pitch:+5.1f}  yaw {yaw:+5.1f} deg",
            "cost": f"{self.cost:.4f} a step",
            "wind": f"{u:+.2f} +-{2 * u_sd:.2f}, {v:+.2f} +-{2 * v_sd:.2f} m/s",
            "policy": self.policy,
        }

    def line(self) -> str:
        facts = (f"{name} {' '.join(text.split())}" for name, text in self.facts().items())
        return f"{self.record.time:7.1f} s  {' | '.join(facts)}"

    def sparkline(self) -> str:
        """The cost so far on a logarithmic scale."""
        logs = [math.log(max(cost, 1e-6)) for cost in self.history if math.isfinite(cost)]
        low, span = min(logs, default=0), max(max(logs, default=0) - min(logs, default=0), 1.0)
        return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in logs)


def _event_line(event: Event) -> str:
    text = "".join(character if character.isprintable() else " " for character in event.text)
    return f"{event.time:7.1f} s  {event.kind}: {text}"


@contextmanager
def _plain(stream: TextIO) -> Iterator[Callable[[list[Event], Snapshot], None]]:
    def show(events: list[Event], snapshot: Snapshot) -> None:
        print(*map(_event_line, events), snapshot.line(), sep="\n", file=stream, flush=True)

    yield show


@contextmanager
def _live(stream: TextIO) -> Iterator[Callable[[list[Event], Snapshot], None]]:
    from rich.console import Console
    from rich.live import Live
    from rich.panel import Panel
    from rich.text import Text

    def show(events: list[Event], snapshot: Snapshot) -> None:
        for event in events:
            live.console.print(Text(_event_line(event), "green" if event.kind == "swap" else ""))
        facts = snapshot.facts() | {"learner": snapshot.status, "trend": snapshot.sparkline()}
        facts["cost"] += f"   return {snapshot.total:.1f}"
        facts["wind"] += "  (95%)"
        rows = [Text.assemble((f"{name:9}", "dim"), text) for name, text in facts.items() if text]
        title = f"hilkit  {snapshot.record.time:.1f} s"
        live.update(Panel(Text("\n").join(rows), title=title, title_align="left", width=76), refresh=True)

    with Live(console=Console(file=stream), auto_refresh=False, redirect_stdout=False) as live:
        yield show


class FlightView:
    """Call it after each tick, and close it after the flight."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._display, self._period = (_live, _FRAME_PERIOD) if stream.isatty() else (_plain, _LINE_PERIOD)
        self._loop: FlightLoop | None = None
        self._costs: deque[float] = deque(maxlen=_COST_STEPS)
        self._history: deque[float] = deque(maxlen=_HISTORY)
        self._snapshot: Snapshot | None = None
        self._due, self._closed = 0.0, False
        self._fresh = threading.Event()
        self._thread = threading.Thread(target=self._draw, name="hilkit view", daemon=True)

    def __call__(self, loop: FlightLoop) -> None:
        assert loop.record is not None
        if self._loop is None:
            self._loop = loop
            self._thread.start()
        self._costs.append(-loop.record.reward)
        if loop.ticks % round(2 / PERIOD) == 0:
            self._history.append(sum(self._costs) / len(self._costs))
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._period
            self._capture(loop)

    def _capture(self, loop: FlightLoop) -> None:
        assert loop.record is not None
        pilot, policy = loop.pilot, loop.pilot.active.name
        if not loop.record.in_control:
            policy = "none: hilkit only logs and fits"
        elif loop.record.guard:
            policy = f"{pilot.fallback.name} (the guard is holding {policy} off)"
        cost, wind = sum(self._costs) / len(self._costs), loop.wind
        self._snapshot = Snapshot(
            loop.record, loop.total, cost, (*self._history,), wind, policy, pilot.status
        )
        self._fresh.set()

    def _draw(self) -> None:
        assert self._loop is not None
        unread = self._loop.crew.unread
        try:
            with self._display(self._stream) as show:
                last = False
                while not last:
                    self._fresh.wait()
                    self._fresh.clear()
                    last = self._closed
                    events = [unread.popleft() for _ in range(len(unread))]
                    assert self._snapshot is not None
                    show([event for event in events if event.kind not in _QUIET], self._snapshot)
        except (OSError, SystemExit):
            return  # whoever was reading has gone, and the flight goes on

    def close(self) -> None:
        if self._loop is not None:
            self._closed = True
            self._capture(self._loop)
            self._thread.join(_PATIENCE)
