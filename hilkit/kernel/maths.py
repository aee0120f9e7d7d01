"""Functions of lanes or plain numbers, as short polynomials in place of the C library's calls.

The coefficients are minimax fits; each function states its error.
"""

from hilkit.kernel.jit import lean
from hilkit.kernel.lanes import Value, like, nearest_whole, reinterpret, where


@lean
def maximum(first: Value, second: Value) -> Value:
    """The larger, or `second` if either is NaN."""
    return where(first > second, first, second)


@lean
def minimum(first: Value, second: Value) -> Value:
    """The smaller, or `second` if either is NaN."""
    return where(first < second, first, second)


@lean
def clip(value: Value, limit: Value) -> Value:
    """The value within ±limit. NaN stays NaN."""
    return minimum(limit, maximum(-limit, value))


@lean
def tanh(value: Value) -> Value:
    """Within 2e-8."""
    x = clip(value, 9.0)
    s = x * x
    above = 0.0034947357110736454 + s * (2.05957006370695e-05 + s * 1.3337506158324664e-08)
    below = 0.02587370642987579 + s * (0.0003284267067220186 + s * 7.769236872288924e-07)
    return x * (1 + s * (0.1338029869505862 + s * above)) / (1 + s * (0.4671361611803144 + s * below))


@lean
def quarter_sine(turns: Value) -> Value:
    """sin(2π turns) for turns within ±1/4, within 4e-9."""
    s = turns * turns
    tail = 81.60100318435116 + s * (-76.54976025552038 + s * 39.5365273231636)
    return turns * (6.283185160040227 + s * (-41.34165501846226 + s * tail))


@lean
def sine(turns: Value) -> Value:
    """sin(2π turns)."""
    part = turns - nearest_whole(turns)
    return quarter_sine(maximum(minimum(part, 0.5 - part), -0.5 - part))


@lean
def logarithm(value: Value) -> Value:
    """The natural logarithm of positive float32 lanes, within 1e-6."""
    bits = reinterpret(value)
    exponent = like(bits >> 23, value) - 126
    x = reinterpret((bits & 0x007FFFFF) | 0x3F000000) - 1  # the mantissa, from 1/2 to 1, less one
    tail = -0.18102867470520984 + x * (0.5471904219409247 + x * (0.6806603988521172 + x * 1.0187453395590031))
    series = 1.0000013569996251 + x * (-0.4997790193939696 + x * (0.339708433074559 + x * tail))
    return 0.6931471805599453 * exponent + x * series
