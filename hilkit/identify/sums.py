"""Lagged products of an axis's rows: a memory of fixed size from which any whitener can be judged later.

A recursive filter would commit each row to the estimate of its day. These sums do not, so the estimate
after any tick is that of a batch fit to all rows since the last change.
"""

from typing import Any

import numpy as np

from hilkit.identify.algebra import add_scaled, assign, inner
from hilkit.identify.axis import INPUTS, LATENCIES, NOISE_UNKNOWNS, ORDER, SLICES
from hilkit.kernel.jit import compiled, inline
from hilkit.state import Array

COMMANDS = (LATENCIES + SLICES - 2) // SLICES + 1  # past commands that can reach a row
WIDTH = INPUTS + COMMANDS
SIGNALS = WIDTH + len(NOISE_UNKNOWNS)

FIELDS = [
    ("recent", float, (ORDER + 1, WIDTH)),  # rows, newest first
    ("products", float, (ORDER + 1, WIDTH, WIDTH)),  # [n]: the sum of each row times the row n before it
]
Sums = Any  # a record with those fields


@inline
def remember(sums: Sums, row: Array) -> None:
    recent, products = sums.recent, sums.products
    for back in range(ORDER, -1, -1):
        for column in range(WIDTH):
            recent[back, column] = recent[back - 1, column] if back else row[column]
        for first in range(WIDTH):
            factor = row[first]
            for second in range(WIDTH):
                products[back, first, second] += factor * recent[back, second]


@inline
def signals_at(sums: Sums, bank: Array, coefficients: Array, ahead: int, out: Array) -> None:
    """The signals of the newest row, or what they would be after `ahead` more rows of zeros."""
    out.fill(0.0)
    for back in range(ORDER + 1 - ahead):
        add_scaled(out, bank[0, back + ahead], sums.recent[back])
        error = inner(sums.recent[back], coefficients)
        for index in range(1, len(bank)):
            out[WIDTH + index - 1] += bank[index, back + ahead] * error


@inline
def _overlap(first: Array, second: Array, back: int) -> float:
    """The weight that two filters give to a product of rows `back` apart, the first's being the newer."""
    total = 0.0
    for tap in range(ORDER + 1 - back):
        total += first[tap] * second[tap + back]
    return total


@compiled
def gram_of(sums: Sums, bank: Array, coefficients: Array) -> Array:
    """The Gram matrix of the signals, given the bank of filters and the equation's coefficients."""
    gram, products = np.zeros((SIGNALS, SIGNALS)), sums.products
    later, earlier = np.empty(WIDTH), np.empty(WIDTH)  # each column times an older error, and a newer
    for back in range(ORDER + 1):
        share = 1.0 if back else 0.5
        weight = share * _overlap(bank[0], bank[0], back)
        earlier.fill(0.0)
        for first in range(WIDTH):
            later[first] = inner(products[back, first], coefficients)
            for second in range(WIDTH):
                earlier[second] += coefficients[first] * products[back, first, second]
                gram[first, second] += weight * products[back, first, second]
        errors = inner(later, coefficients)
        for first in range(1, len(bank)):
            add_scaled(gram[WIDTH + first - 1], share * _overlap(bank[0], bank[first], back), later)
            add_scaled(gram[WIDTH + first - 1], share * _overlap(bank[first], bank[0], back), earlier)
            for second in range(1, len(bank)):
                weight = share * _overlap(bank[first], bank[second], back)
                gram[WIDTH + first - 1, WIDTH + second - 1] += weight * errors
    for first in range(SIGNALS):
        for second in range(first + 1):
            gram[first, second] = gram[second, first] = gram[first, second] + gram[second, first]

    # The sums stand for rows that end in zeros, so take away what the filters would make of that end.
    signals = np.empty(SIGNALS)
    for ahead in range(1, ORDER + 1):
        signals_at(sums, bank, coefficients, ahead, signals)
        for first in range(SIGNALS):
            for second in range(SIGNALS):
                gram[first, second] -= signals[first] * signals[second]
    return gram


@inline
def copy_rows(target: Array, source: Array) -> None:
    for row in range(len(source)):
        assign(target[row], source[row])
