"""``exp`` and ``log`` that vectorise. The C library's are five times slower in a loop.

Numba's cache does not see edits to this file: delete ``__pycache__`` after one.
"""

import numpy as np

from .jit import kernel

f32 = np.float32
_LOG_2 = f32(np.log(2))
_LOG_2_E = f32(1 / np.log(2))
_LEAST_EXPONENT = f32(-50)  # far below any probability that counts, and never subnormal
_ROUNDER = f32(1.5 * 2**23)  # adding it leaves the nearest integer in the low bits
_SQRT_HALF_BITS = f32(np.sqrt(0.5)).view(np.int32)


@kernel("contract", inline=True)
def exp(x: np.float32) -> np.float32:
    x = max(x, _LEAST_EXPONENT)
    shifted = x * _LOG_2_E + _ROUNDER
    r = x - (shifted - _ROUNDER) * _LOG_2
    tail = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * tail)))
    return series * np.int32((f32(shifted).view(np.int32) + 127) << 23).view(np.float32)


@kernel("contract", inline=True)
def log(x: np.float32) -> np.float32:
    bits = f32(x).view(np.int32)
    exponent = np.int32(bits - _SQRT_HALF_BITS) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    t = (mantissa - f32(1)) / (mantissa + f32(1))
    u = t * t
    series = t * (f32(2) + u * (f32(2 / 3) + u * (f32(2 / 5) + u * f32(2 / 7))))
    return f32(np.int32(exponent)) * _LOG_2 + series
