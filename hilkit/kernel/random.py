"""Normal draws with a generator in every lane: xoshiro128+ (Blackman and Vigna), then Box-Muller.

Draws are float32 whatever the precision of the physics, so a seed means the same gusts in both.
"""

import numpy as np

from hilkit.kernel.jit import lean
from hilkit.kernel.lanes import Value, like, load_words, reinterpret, sqrt, store_words
from hilkit.kernel.maths import logarithm, quarter_sine
from hilkit.kernel.vectors import Vector
from hilkit.state import Array

GENERATOR_ROWS = 4


@lean
def seed_lane(block: Array, row: int, lane: int, seed: int, stream: int) -> None:
    """Fill one lane of the generator at `row` by SplitMix64, which makes close seeds unrelated."""
    words = block.view(np.uint32)
    for index in range(GENERATOR_ROWS):
        count = np.uint64(stream * GENERATOR_ROWS + index + 1)
        mixed = np.uint64(seed) + count * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        words[row + index, lane] = mixed >> np.uint64(32)


@lean
def _next_words(block: Array, row: int) -> Value:
    a, b = load_words(block, row), load_words(block, row + 1)
    c, d = load_words(block, row + 2), load_words(block, row + 3)
    words = a + d
    c, d = c ^ a, d ^ b
    store_words(block, row, a ^ d)
    store_words(block, row + 1, b ^ c)
    store_words(block, row + 2, c ^ (b << 9))
    store_words(block, row + 3, (d << 11) | (d >> 21))
    return words


@lean
def _normal_pair(block: Array, row: int) -> tuple[Value, Value]:
    first, second = _next_words(block, row), _next_words(block, row)
    single = reinterpret(first)
    uniform = like(first >> 9, single) * 2.0**-23 + 2.0**-24
    radius = sqrt(-2 * logarithm(uniform))
    # Half a circle of angles and a random sign on the radius make the whole circle.
    signed = reinterpret(reinterpret(radius) | (second & 0x80000000))
    turns = like((second << 1) >> 8, single) * 2.0**-25 - 0.25
    return signed * quarter_sine(turns), signed * quarter_sine(0.25 - abs(turns))


@lean
def six_normals(block: Array, row: int, model: Value) -> tuple[Vector, Vector]:
    """Six standard normal draws a lane from the generator at `row`, in the precision of `model`."""
    a, b = _normal_pair(block, row)
    c, d = _normal_pair(block, row)
    e, f = _normal_pair(block, row)
    return (like(a, model), like(b, model), like(c, model)), (like(d, model), like(e, model), like(f, model))
