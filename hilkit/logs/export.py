"""Writes a flight table as CSV. Positions are offsets in metres, so it holds no coordinate and no serial."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from hilkit.files import replacing
from hilkit.logs.layout import prefixed
from hilkit.logs.table import COLUMNS, FlightTable
from hilkit.state import ACTIONS, Array

_BLOCK = 10_000  # rows


def write_csv(
    table: FlightTable,
    path: Path,
    extra: Mapping[str, Array] | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> None:
    """Time starts from zero, since a Unix time would say when the flight was. Missing values are empty."""
    time = np.round(table.time - table.time[:1].sum(), 6)
    columns = dict(zip(COLUMNS, (time, *table.observations.T, *table.actions.T), strict=True))
    if table.excitation is not None:
        columns |= zip(prefixed("excitation", ACTIONS), table.excitation.T, strict=True)
    numbers = np.zeros(len(time), int)
    for number, segment in enumerate(table.segments, 1):
        numbers[segment] = number
    if (numbers != 1).any():
        columns["hilkit_segment"] = numbers
    columns |= extra or {}
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(columns) + "\n")
        for start in range(0, len(time), _BLOCK):
            cells = (map(repr, column[start : start + _BLOCK].tolist()) for column in columns.values())
            file.write("".join(",".join(row) + "\n" for row in zip(*cells, strict=True)).replace("nan", ""))
            progress(start / len(time))
