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
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

# Numba's annotations count the typing context among a caller's arguments.
intrinsic: Any = numba.extending.intrinsic


def _cpu_features() -> str:
    """Those that Numba compiles for, and keys its cache by."""
    chosen = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    try:
        return binding.get_host_cpu_features().flatten() if chosen is None else chosen
    except RuntimeError:  # LLVM cannot tell on this system
        return ""


# Twelve vectors of sums must fit in the registers, beside a few operands.
LANES = 16 if "+avx512f" in _cpu_features() else 8
# Loops that share each scalar among two vectors work on pairs of them.
PAIR = 2 * LANES


class _VectorType(types.Type):
    def __init__(self, length: int) -> None:
        super().__init__(f"lanes{length}")
        self.length = length

    @property
    def values(self) -> Any:
        return ir.VectorType(ir.FloatType(), self.length)

    @property
    def indices(self) -> Any:
        return ir.VectorType(ir.IntType(32), self.length)


vector, pair = _VectorType(LANES), _VectorType(PAIR)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.values)


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty float32 array that starts on a cache line, so that no vector straddles two.

    A pair that starts in its last value stays within its memory.
    """
    size = math.prod(shape)
    memory = np.empty(size + 48, np.float32)
    if size < 2048:  # finding the address would take longer than it saves
        return memory[:size].reshape(shape)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) // 4 % 16
    return memory[start : start + size].reshape(shape)


def whole_vectors(rows: np.ndarray, multiple: int = LANES) -> np.ndarray:
    """An aligned copy of a matrix, whose rows are padded with zeros to a ``multiple``."""
    width = rows.shape[1]
    out = aligned((len(rows), width + -width % multiple))
    out[:, :width], out[:, width:] = rows, 0
    return out


def _place(array: Any) -> tuple[Any, Any]:
    """The types of an array and of an index into it."""
    return array, types.UniTuple(types.intp, array.ndim)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    array_type = signature.args[0]
    array = cgutils.create_struct_proxy(array_type)(context, builder, value=arguments[0])
    offset = builder.extract_value(arguments[1], 0)
    for axis in range(1, array_type.ndim):
        start = builder.mul(offset, builder.extract_value(array.shape, axis))
        offset = builder.add(start, builder.extract_value(arguments[1], axis))
    return builder.bitcast(builder.gep(array.data, [offset]), kind.values.as_pointer())


def _call_llvm(builder: Any, name: str, result: Any, arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


def _broadcast(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


def _sources(kind: _VectorType) -> tuple[Any, Any]:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """The values from ``array[index]`` on; ``index`` is a tuple."""
        return kind(*_place(array)), lambda c, b, s, a: b.load(_pointer(c, b, s, a, kind), align=4)

    @intrinsic
    def splat(_: Any, value: Any) -> Any:
        """One value in every lane."""
        return kind(types.float32), lambda c, b, s, a: _broadcast(b, a[0], kind.values)

    return load, splat


load, splat = _sources(vector)
load_pair, splat_pair = _sources(pair)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write ``value`` from ``array[index]`` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _pointer(context, builder, signature, arguments, value)
        builder.store(arguments[2], place, align=4)

    return types.void(*_place(array), value), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring ``array[index]`` into the cache. It may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        place = builder.bitcast(_pointer(context, builder, signature, arguments, vector), byte)
        flags = [flag(0), flag(3), flag(1)]  # to read, to keep, as data
        _call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [place, *flags])

    return types.void(*_place(array)), generate


@intrinsic
def minimum(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda c, b, s, a: b.select(b.fcmp_ordered("<", *a), *a)


@intrinsic
def maximum(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda c, b, s, a: b.select(b.fcmp_ordered(">", *a), *a)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call_llvm(builder, f"llvm.sqrt.v{value.length}f32", value.values, arguments)

    return value(value), generate


@intrinsic
def interleave(_: Any, even: Any, odd: Any) -> Any:
    """A pair whose lanes come from two vectors in turn."""
    order = pair.indices([lane // 2 + LANES * (lane % 2) for lane in range(PAIR)])
    return pair(vector, vector), lambda c, b, s, a: b.shuffle_vector(*a, order)


@intrinsic
def splice(_: Any, count: Any, head: Any, tail: Any) -> Any:
    """The first ``count`` lanes of ``head``, and the rest of ``tail``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limit = _broadcast(builder, arguments[0], vector.indices)
        within = builder.icmp_signed("<", vector.indices(list(range(LANES))), limit)
        return builder.select(within, *arguments[1:])

    return vector(types.int32, vector, vector), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, step = arguments[0], LANES
        while step := step // 2:
            swapped = vector.indices([lane ^ step for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, swapped))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(vector), generate


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @type_callable(symbol)
    def result_type(_: Any) -> Any:
        return lambda left, right: left if left == right and left in (vector, pair) else None

    @lower_builtin(symbol, _VectorType, _VectorType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def check_shape(array: np.ndarray, *shape: int) -> None:
    """For a kernel's caller. Numba's checks of bounds do not see reads by lanes."""
    if array.shape != shape:
        raise ValueError(f"A kernel that reads {shape} values was handed {array.shape}.")
