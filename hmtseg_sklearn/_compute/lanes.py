"""Vectors of float32 that live in registers, for the few loops that take most of the time.

LLVM vectorises only innermost loops, so it cannot keep a block of sums in registers while an inner
loop adds to them. These intrinsics let a kernel do that. Arrays must be C-contiguous, and no access
is checked. Numba's cache does not see edits to this file: delete ``__pycache__`` after one.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

# Numba's annotations count the typing context among a caller's arguments.
intrinsic: Any = numba.extending.intrinsic

# The features that Numba compiles for, and keys its cache by.
_FEATURES = getattr(config, "CPU_FEATURES", None)
# Twelve vectors of sums must fit in the registers, beside a few operands.
LANES = 16 if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    pass


vector = _VectorType("lanes")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty float32 array that starts on a cache line, so that no vector straddles two.

    A vector that starts in its last value stays within its memory.
    """
    size = math.prod(shape)
    memory = np.empty(size + 32, np.float32)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) // 4 % 16
    return memory[start : start + size].reshape(shape)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    indices = [
        context.cast(builder, index, kind, types.intp)
        for index, kind in zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    ]
    first = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(first, _VECTOR.as_pointer())


def _broadcast(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The `LANES` values from ``array[index]`` on; ``index`` is a tuple."""
    return vector(array, index), lambda c, b, s, a: b.load(_pointer(c, b, s, a), align=4)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write ``value`` from ``array[index]`` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=4)

    return types.void(array, index, vector), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One value in every lane."""
    return vector(types.float32), lambda c, b, s, a: _broadcast(b, a[0], _VECTOR)


@intrinsic
def minimum(_: Any, first: Any, second: Any) -> Any:
    return vector(vector, vector), lambda c, b, s, a: b.select(b.fcmp_ordered("<", *a), *a)


@intrinsic
def maximum(_: Any, first: Any, second: Any) -> Any:
    return vector(vector, vector), lambda c, b, s, a: b.select(b.fcmp_ordered(">", *a), *a)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32")
        return builder.call(function, arguments)

    return vector(vector), generate


@intrinsic
def neighbours(_: Any, value: Any) -> Any:
    """For a grid twice as fine whose first node lies in lane 1: the nearest lanes, and the next."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        nearest = [1 + lane // 2 for lane in range(LANES)]
        second = [lane // 2 + 2 * (lane % 2) for lane in range(LANES)]
        picks = [builder.shuffle_vector(*arguments * 2, _INDICES(x)) for x in (nearest, second)]
        return context.make_tuple(builder, signature.return_type, picks)

    return types.UniTuple(vector, 2)(vector), generate


@intrinsic
def splice(_: Any, count: Any, head: Any, tail: Any) -> Any:
    """The first ``count`` lanes of ``head``, and the rest of ``tail``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limit = _broadcast(builder, arguments[0], _INDICES)
        within = builder.icmp_signed("<", _INDICES(list(range(LANES))), limit)
        return builder.select(within, *arguments[1:])

    return vector(types.int32, vector, vector), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, step = arguments[0], LANES
        while step := step // 2:
            swapped = _INDICES([lane ^ step for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, swapped))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(vector), generate


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return vector(vector, vector), lambda c, b, s, a: getattr(b, instruction)(
            *a, flags=["contract"]
        )

    @overload(symbol)
    def choose(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if left == right == vector else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
