"""The one decorator that compiles kernels."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(
    *fastmath: str, inline: bool = False, allocates: bool = False
) -> Callable[[Callable[..., Any]], Any]:
    """Compile on first use, without the GIL, with the named LLVM fast-math flags.

    Unless it ``allocates``, a kernel counts no references, which makes slices nearly free.
    Numba's cache misses edits to a callee in another file, so keep a kernel with its callees.
    """

    def compile_lazily(function: Callable[..., Any]) -> Any:
        options: dict[str, Any] = {
            "nogil": True,
            "error_model": "numpy",  # a check for division by zero would stop vectorisation
            "fastmath": set(fastmath),
            "forceinline": inline,
            "_nrt": allocates,
            "no_cfunc_wrapper": True,
        }
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no folder is writable
            return numba.njit(**options)(function)

    return compile_lazily
