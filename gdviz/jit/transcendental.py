"""Polynomial approximations of exp, tanh, log1p, sin and cos for vectorized loops.

The C library's functions are scalar. These use only arithmetic, with no calls or real branches, so the
compiler vectorizes loops over them. They are accurate to a few ULPs and bit-identical on every processor.
Never compile them with `fastmath`: their accuracy depends on the summation order.
"""

import numpy as np

# Each constant is split into parts. The leading parts have trailing zero bits, so their integer multiples are
# exact.
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
HALF_PI_HIGH, HALF_PI_MID, HALF_PI_LOW = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21

FRACTION_BITS, EXPONENT_BIAS = 52, 1023  # float64 layout
# Adding this to an integer-valued float leaves the integer in the low bits.
INTEGER_SHIFT = 1.5 * 2.0**FRACTION_BITS
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD  # bit pattern of √½
EXP_RANGE = 746.0  # beyond ± this, exp underflows to 0 or overflows
TANH_RANGE = 20.0  # beyond ± this, tanh rounds to ±1


def clip_symmetric(x: float, limit: float) -> float:
    """Clip `x` to [−limit, limit], propagating NaN."""
    x = limit if x > limit else x
    return -limit if x < -limit else x


def extract_low_bits(integer: float) -> np.int64:
    """Return an int64 whose low bits hold the integer-valued float `integer`."""
    return np.float64(integer + INTEGER_SHIFT).view(np.int64)


def compute_power_of_two(integer: float) -> float:
    """Return 2 ** `integer` by constructing the exponent bits."""
    return np.int64((extract_low_bits(integer) + EXPONENT_BIAS) << FRACTION_BITS).view(np.float64)


def decompose_exp(x: float) -> tuple[float, float]:
    """Return (k, p) with exp(x) = 2ᵏ (1 + p), using range reduction and a Taylor series."""
    k = np.rint(x * 1.4426950408889634)
    r = (x - k * LN2_HIGH) - k * LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    # Estrin's scheme: the processor can evaluate these groups in parallel.
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    return k, r + r2 * (low + r4 * (middle + r4 * high))


def exp(x: float) -> float:
    """Return the exponential of the scalar `x`."""
    k, p = decompose_exp(clip_symmetric(x, EXP_RANGE))
    half_k = np.rint(k / 2)  # 2ᵏ itself may be outside the float64 range
    return (1 + p) * compute_power_of_two(half_k) * compute_power_of_two(k - half_k)


def tanh(x: float) -> float:
    """Return the hyperbolic tangent of the scalar `x`."""
    k, p = decompose_exp(2 * abs(clip_symmetric(x, TANH_RANGE)))
    scale = compute_power_of_two(k)
    expm1 = scale * p + (scale - 1)  # exp(2x) − 1, without cancellation near 0
    return float(np.copysign(expm1 / (expm1 + 2), x))


def log1p(x: float) -> float:
    """Return log(1 + `x`) as k ln 2 + 2 atanh((m − 1) / (m + 1)), where 1 + x = 2ᵏ m and m is near 1."""
    u = 1 + x
    bits = np.float64(u).view(np.int64)
    k = (bits - SQRT_HALF_BITS) >> FRACTION_BITS
    f = np.int64(bits - (k << FRACTION_BITS)).view(np.float64) - 1
    s = f / (2 + f)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = (2 / 3 + z * (2 / 5)) + z2 * (2 / 7 + z * (2 / 9))
    middle = (2 / 11 + z * (2 / 13)) + z2 * (2 / 15 + z * (2 / 17))
    series = z * (low + z4 * (middle + z4 * (2 / 19 + z * (2 / 21))))
    rounding_error = (x - (u - 1)) / u  # from rounding 1 + x
    exponent = np.float64(np.int32(k))  # more processors have a vector conversion for int32 than for int64
    result = exponent * LN2_HIGH + (f - (s * (f - series) - (rounding_error + exponent * LN2_LOW)))
    special_value = u if u > 0 else (-np.inf if u == 0 else np.nan)
    return float(result if (u > 0) & (u < np.inf) else special_value)


def compute_sincos(x: float) -> tuple[float, float]:
    """Return (sin x, cos x). For |x| > 10⁶ the error grows to a few ULPs of `x`."""
    k = np.rint(x * 0.6366197723675814)  # multiples of π/2
    r = clip_symmetric(((x - k * HALF_PI_HIGH) - k * HALF_PI_MID) - k * HALF_PI_LOW, 1.0)
    z = r * r
    z2 = z * z
    z4 = z2 * z2
    low = (-1 / 6 + z * (1 / 120)) + z2 * (-1 / 5040 + z * (1 / 362880))
    high = (-1 / 39916800 + z * (1 / 6227020800)) + z2 * (-1 / 1307674368000)
    sine = r + r * z * (low + z4 * high)
    low = (-1 / 2 + z * (1 / 24)) + z2 * (-1 / 720 + z * (1 / 40320))
    high = (-1 / 3628800 + z * (1 / 479001600)) + z2 * (-1 / 87178291200 + z * (1 / 20922789888000))
    cosine = 1 + z * (low + z4 * high)
    quadrant = extract_low_bits(k)
    sine, cosine = (cosine, -sine) if quadrant & 1 else (sine, cosine)
    return (-sine, -cosine) if quadrant & 2 else (sine, cosine)


def sin(x: float) -> float:
    """Return the sine of `x`, in radians."""
    return compute_sincos(x)[0]


def cos(x: float) -> float:
    """Return the cosine of `x`, in radians."""
    return compute_sincos(x)[1]
