"""Reads a flight log of any supported format into a flight table."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hilkit.errors import InputError
from hilkit.logs.align import align
from hilkit.logs.checks import checked
from hilkit.logs.clean import clean
from hilkit.logs.columns import ColumnMap, load_column_map
from hilkit.logs.csv_file import read_csv
from hilkit.logs.table import FlightTable


def read_log(
    path: Path | str, columns: Path | ColumnMap | None = None, progress: Callable[[float], None] | None = None
) -> FlightTable:
    column_map = load_column_map(columns) if isinstance(columns, Path) else columns or ColumnMap()
    with open(path, "rb") as file, np.errstate(all="ignore"):
        recording = read_csv(file, column_map, lambda done: None)
        clean(recording)
        return checked(align(recording))
