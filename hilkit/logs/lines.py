"""Reads text logs a block of lines at a time, and turns lines into numbers."""

import codecs
import csv
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from hilkit.errors import InputError
from hilkit.logs.recording import Progress, chunks
from hilkit.state import Array

MAX_LINE_CHARACTERS = 1 << 20


def blocks(file: BinaryIO, progress: Progress) -> Iterator[tuple[list[str], bool]]:
    """Lists of lines, and whether they are whole. A last line with no end may be cut, and comes alone."""
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder("utf-8-sig")("replace"), translate=True
    )
    rest = ""
    for chunk in chunks(file, progress):
        *lines, rest = (rest + decoder.decode(chunk)).split("\n")
        if len(rest) > MAX_LINE_CHARACTERS:
            raise InputError(f"a line is longer than {MAX_LINE_CHARACTERS:,} characters")
        yield lines, True
    if rest := rest + decoder.decode(b"", final=True):
        yield [rest.removesuffix("\n")], rest.endswith("\n")


def cells(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split(delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def number(cell: str) -> float:
    """NaN for an empty cell, and infinity for one that is not a number."""
    text = cell.strip().replace(",", ".").replace("−", "-")
    if text.lower() in ("", "na", "n/a", "#n/a", "null", "none", "-"):
        return np.nan
    try:
        return np.inf if "_" in text else float(text)
    except ValueError:
        return np.inf


def numbers(lines: list[str], delimiter: str, columns: Sequence[int], width: int) -> Array:
    """The chosen columns [lines, columns]. A line without `width` cells gives infinities."""
    text = "\n".join(lines)
    if lines and '"' not in text and all(line.count(delimiter) == width - 1 for line in lines):
        try:
            with warnings.catch_warnings(action="ignore"):
                plain = lines if delimiter == "," else text.replace(",", ".").split("\n")
                table = np.loadtxt(plain, delimiter=delimiter, usecols=columns, comments=None, ndmin=2)
            if len(table) == len(lines):
                return table
        except ValueError:
            pass  # some cell needs a closer look
    table = np.full((len(lines), len(columns)), np.inf)
    for row, line in enumerate(lines):
        parts = cells(line, delimiter)
        if len(parts) == width or (len(parts) > width and not "".join(parts[width:]).strip()):
            table[row] = [number(parts[column]) for column in columns]
    return table
