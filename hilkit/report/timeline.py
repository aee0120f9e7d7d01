"""Plots against a flight's time, which all share one span and leave its gaps open."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from hilkit.logs.table import FlightTable, runs
from hilkit.report.page import Page, envelope
from hilkit.state import Array

_MAX_BANDS = 500
_UNIX_TIME = 1e6  # s; a clock that starts later than this is shown from zero
_GROUND = "#e9e9e9"


class Timeline:
    def __init__(self, page: Page, table: FlightTable) -> None:
        self.page, self.table = page, table
        self.origin = float(table.time[0]) if table.time[0] > _UNIX_TIME else 0.0
        self.time = table.time - self.origin
        self.airborne = np.zeros(len(self.time), bool)
        for segment in table.segments:
            self.airborne[segment] = True
        self._gaps = np.flatnonzero(np.diff(self.time) > 1.75 * table.period) + 1

    @contextmanager
    def panels(self, caption: str, titles: Sequence[str], height: float = 1.5) -> Iterator[Any]:
        """Yield one axes for each title. Stretches that a fit would not use are grey."""
        with self.page.plot(caption, len(titles), height=height * len(titles) + 0.4, sharex=True) as panels:
            yield panels
            for axes, title in zip(panels, titles, strict=True):
                axes.set_title(title)
                self.shade(axes, ~self.airborne, _GROUND)
                if axes.get_legend_handles_labels()[0]:
                    axes.legend(
                        loc="lower right", bbox_to_anchor=(1, 0.96), ncols=8, borderaxespad=0, markerscale=1.3
                    )
            panels[-1].set(xlabel="time (s)", xlim=(self.time[0], self.time[-1] + self.table.period))

    def broken(self, values: Array) -> Array:
        """One value a row, with NaN put into each gap so that no line crosses it."""
        return np.insert(values, self._gaps, np.nan)

    def line(self, axes: Any, values: Array, label: str | None = None, **style: Any) -> None:
        if np.isfinite(values).any():
            time = np.insert(self.time, self._gaps, self.time[self._gaps - 1])
            axes.plot(*envelope(time, self.broken(values)), label=label, **style)

    def shade(self, axes: Any, rows: Array, colour: str, label: str | None = None) -> None:
        stretches = runs(rows, shortest=1)[:_MAX_BANDS]
        bands = [(self.time[part.start], np.ptp(self.time[part]) + self.table.period) for part in stretches]
        if bands:
            limits = axes.get_ylim()
            axes.broken_barh(
                bands, (0, 1), transform=axes.get_xaxis_transform(), color=colour, label=label, zorder=0
            )
            axes.set_ylim(limits)
