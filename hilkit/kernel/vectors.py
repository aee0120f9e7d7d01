"""Three-vectors as tuples, whose parts are lanes or plain numbers."""

from typing import TypeAlias

from hilkit.kernel.jit import lean
from hilkit.kernel.lanes import Value, load, store, where
from hilkit.state import Array

Vector: TypeAlias = tuple[Value, Value, Value]


@lean
def load3(array: Array, row: int) -> Vector:
    return load(array, row), load(array, row + 1), load(array, row + 2)


@lean
def store3(array: Array, row: int, vector: Vector) -> None:
    store(array, row, vector[0])
    store(array, row + 1, vector[1])
    store(array, row + 2, vector[2])


@lean
def scaled(factor: Value, vector: Vector) -> Vector:
    return factor * vector[0], factor * vector[1], factor * vector[2]


@lean
def plus(first: Vector, second: Vector) -> Vector:
    return first[0] + second[0], first[1] + second[1], first[2] + second[2]


@lean
def dot(first: Vector, second: Vector) -> Value:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@lean
def where3(condition: Value, chosen: Vector, otherwise: Vector) -> Vector:
    return (
        where(condition, chosen[0], otherwise[0]),
        where(condition, chosen[1], otherwise[1]),
        where(condition, chosen[2], otherwise[2]),
    )
