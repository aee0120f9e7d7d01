"""Arithmetic on matrices so small that calling BLAS would cost more than the work."""

import math

import numpy as np

from hilkit.kernel.jit import compiled, inline
from hilkit.state import Array


@inline
def inner(first: Array, second: Array) -> float:
    """The dot product over the length of the first."""
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@inline
def add_scaled(total: Array, factor: float, vector: Array) -> None:
    for index in range(len(vector)):
        total[index] += factor * vector[index]


@inline
def assign(target: Array, source: Array) -> None:
    """A plain loop, which compiles many times faster than a slice assignment."""
    for index in range(len(source)):
        target[index] = source[index]


@compiled
def product(first: Array, second: Array) -> Array:
    """The matrix product, quick where the first is sparse."""
    result = np.zeros((first.shape[0], second.shape[1]))
    for row in range(first.shape[0]):
        for middle in range(first.shape[1]):
            if first[row, middle]:
                add_scaled(result[row], first[row, middle], second[middle])
    return result


@compiled
def invert(matrix: Array) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination."""
    for pivot in range(len(matrix)):
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1.0
        for column in range(len(matrix)):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0.0
                add_scaled(matrix[row], -factor, matrix[pivot])


@compiled
def root(covariance: Array) -> Array:
    """Rows whose outer products sum to a covariance, which may be singular."""
    rest, rows = covariance.copy(), np.zeros(covariance.shape)
    for pivot in range(len(rest)):
        if rest[pivot, pivot] > 1e-12 * covariance[pivot, pivot]:
            add_scaled(rows[pivot], 1 / math.sqrt(rest[pivot, pivot]), rest[pivot])
            for row in range(len(rest)):
                add_scaled(rest[row], -rows[pivot, row], rows[pivot])
    return rows
