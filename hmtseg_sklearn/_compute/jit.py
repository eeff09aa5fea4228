"""The one decorator that compiles kernels."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from numba import njit
from numba.extending import overload

# The cache's disk may fill up, or its folder may go, while the program runs; and the index of an
# older release may name a tuple's class that has since moved.
_CACHE_ERRORS = (OSError, AttributeError, ImportError)


def kernel(*fastmath: str, inline: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile on first use, without the GIL, with the named LLVM fast-math flags.

    A kernel that Python calls is cached on disk. One that a kernel calls is compiled into its
    caller, in line if ``inline``. Numba's cache misses edits to a callee in another file, so keep a
    kernel with its callees.
    """
    options: Any = {
        "nogil": True,
        "error_model": "numpy",  # a check for division by zero would stop vectorisation
        "fastmath": set(fastmath),
        "forceinline": inline,
    }

    def compile_lazily(function: Callable[..., Any]) -> Any:
        entry = _cached_if_possible(function, options)
        # Unlike a plain `njit` callee, an overload is not compiled anew for each constant.
        overload(entry, jit_options=options, strict=False)(lambda *_: function)
        return entry

    return compile_lazily


def _cached_if_possible(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    compiled = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            try:
                compiled = njit(cache=True, **options)(function)
            except RuntimeError:  # no folder is writable
                compiled = njit(**options)(function)
        try:
            return compiled(*arguments)
        except _CACHE_ERRORS:  # raised before the kernel has run
            # The index is written before the code, and may now name the code of an older release.
            # Recompiling a kernel that has no signatures yet only empties its index.
            with suppress(OSError, RuntimeError):
                njit(cache=True, **options)(function).recompile()
            compiled = njit(**options)(function)
            return compiled(*arguments)

    return call
