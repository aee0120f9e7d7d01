"""The part of a flight's page that tells what happened: swaps, the guard, and learning in flight."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from hilkit.logs.flown import Event
from hilkit.report.page import COLOURS
from hilkit.report.timeline import Timeline

_BOOKKEEPING = ("shadow", "switch")  # needed by a replay; the trial or swap that they serve says more
_ROUTINE = ("candidate", "trial", "abort", "excitation")  # the first to be left out of a long table
_MAX_ROWS = 1000
_MARKS = {
    "trial": (COLOURS[0], "."),
    "abort": (COLOURS[1], "x"),
    "promotion": (COLOURS[2], "*"),
    "swap": (COLOURS[2], "|"),
    "guard": (COLOURS[1], "|"),
    "rollback": (COLOURS[1], "|"),
}
# A device's path, which may hold its serial number; a coordinate; a long identifier.
_PRIVATE = re.compile(r"/dev/serial/\S+|\d+\.\d{4,}|(?=[A-Za-z]*\d)[0-9A-Fa-f]{8,}")


def shareable(event: Event) -> str:
    """An event's text. What a vehicle or its link said may tell where it flew or which one it is."""
    return _PRIVATE.sub("…", event.text) if event.kind in ("link", "end") else event.text


def add_events(timeline: Timeline, events: Sequence[Event]) -> None:
    page, told = timeline.page, [event for event in events if event.kind not in _BOOKKEEPING]
    if not told:
        return
    page.heading("Events")
    counts = Counter(event.kind for event in told if event.kind != "end")
    if counts:
        kinds = list(counts)[:20]
        with timeline.panels("When each kind of event happened.", [""], 0.5 + 0.25 * len(kinds)) as (axes,):
            for row, kind in enumerate(kinds):
                times = [event.time - timeline.origin for event in told if event.kind == kind]
                axes.plot(
                    times, [row] * len(times), "|", color=_MARKS.get(kind, COLOURS[-1:])[0], ms=11, mew=1.6
                )
            axes.set_yticks(range(len(kinds)), [f"{kind[:20]} ({counts[kind]})" for kind in kinds])
            axes.set_ylim(len(kinds) - 0.4, -0.6)
    listed = (
        told
        if len(told) <= _MAX_ROWS
        else [event for event in told if event.kind not in _ROUTINE][:_MAX_ROWS]
    )
    page.table(
        ("time (s)", "event", ""), ((f"{e.time - timeline.origin:.1f}", e.kind, shareable(e)) for e in listed)
    )
    if len(listed) < len(told):
        page.paragraph(
            f"{len(told) - len(listed):,} more events, routine ones first, are left out of this table."
        )
    if counts["trial"] or counts["abort"]:
        _add_evolution(timeline, told, counts)


def _add_evolution(timeline: Timeline, events: Sequence[Event], counts: Counter[str]) -> None:
    def series(kind: str, *numbers: str) -> Any:
        """The times of one kind of event, and its numbers."""
        found = (event for event in events if event.kind == kind and event.numbers.keys() >= set(numbers))
        rows = [(event.time - timeline.origin, *(event.numbers[name] for name in numbers)) for event in found]
        return np.array(rows, float).reshape(-1, len(numbers) + 1).T

    timeline.page.heading("Evolution in flight")
    timeline.page.facts({f"{kind}s": counts[kind] for kind in ("candidate", "trial", "abort", "promotion")})
    titles = (
        "cost of a step in each trial",
        "links in the candidate's network",
        "nodes in the candidate's network",
    )
    with timeline.panels("Each trial of a candidate against the incumbent.", titles, 1.7) as panels:
        panels[0].plot(*series("trial", "incumbent_cost"), color=COLOURS[-1], label="incumbent")
        for axes, number in zip(panels, ("cost", "links", "nodes"), strict=True):
            for kind in ("trial", "abort", "promotion"):
                colour, marker = _MARKS[kind]
                size = 12 if kind == "promotion" else 5
                axes.plot(
                    *series(kind, number),
                    marker,
                    color=colour,
                    ms=size,
                    label=kind if number == "cost" else None,
                )
        panels[0].set_yscale("log")
        for axes in panels[1:]:
            axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
