"""Paces the flight loop on absolute deadlines, and keeps its timing figures in constant memory."""

import math
import time
from collections import Counter
from collections.abc import Callable

from hilkit.state import PERIOD

_BINS_A_DOUBLING = 64  # percentiles are good to 1%


class Clock:
    """Ticks `speed` times as fast as real time. At infinite speed it never waits."""

    def __init__(self, speed: float) -> None:
        self.interval = PERIOD / speed
        self.missed = 0  # ticks that ended after the next one was due
        self._due: float | None = None
        self._began = 0.0
        self._durations: Counter[int] = Counter()

    def wait(self, stopped: Callable[[], bool] = lambda: False) -> None:
        """Sleep until the next tick is due. A late tick does not move the later ones."""
        if self.interval:
            self._due = time.perf_counter() if self._due is None else self._due + self.interval
            while (left := self._due - time.perf_counter()) > 0 and not stopped():
                time.sleep(min(left, PERIOD))

    def begin(self) -> float:
        """Start timing a tick. Returns how late it is, in s."""
        self._began = time.perf_counter()
        return 0.0 if self._due is None else self._began - self._due

    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    def end(self) -> None:
        """Stop timing a tick."""
        self._durations[math.ceil(_BINS_A_DOUBLING * math.log2(max(self.elapsed(), 1e-9)))] += 1

    def judge(self, allowed: float) -> None:
        """Count a miss if the tick, with the work that followed it, has overrun `allowed` seconds."""
        self.missed += time.perf_counter() > (self._began if self._due is None else self._due) + allowed

    def percentile(self, share: float) -> float:
        """The duration in s that this share of ticks stayed within."""
        left = share * self._durations.total()
        for bin_number in sorted(self._durations):
            left -= self._durations[bin_number]
            if left <= 0:
                return 2 ** (bin_number / _BINS_A_DOUBLING)
        return 0.0
