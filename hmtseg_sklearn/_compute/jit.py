"""The one decorator that compiles kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba import types
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys


class _Cache(FunctionCache):
    """A cache whose disk may fill up, or whose folder may go, while the program runs."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports all that compiling needs, SciPy included, which takes
        # longer than segmenting a large image. Compiled code needs only the runtime.
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            # The index is written first, and may now name the code of an older release.
            with suppress(OSError):
                self.flush()


def _plain(kind: Any) -> Any:
    if isinstance(kind, types.Tuple | types.UniTuple):
        return types.BaseTuple.from_types(list(map(_plain, kind.types)))
    return types.unliteral(kind)


class _Kernel(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile a callee anew for each constant that it is given."""
        return super().get_call_template(tuple(map(_plain, args)), kws)

    def enable_caching(self) -> None:
        with suppress(RuntimeError):  # no folder is writable
            self._cache = _Cache(self.py_func)


def kernel(
    *fastmath: str, inline: bool = False, allocates: bool = False
) -> Callable[[Callable[..., Any]], Any]:
    """Compile on first use, without the GIL, with the named LLVM fast-math flags.

    Unless it ``allocates``, a kernel counts no references, which makes slices nearly free.
    Numba's cache misses edits to a callee in another file, so keep a kernel with its callees.
    """

    def compile_lazily(function: Callable[..., Any]) -> Any:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return function
        options: dict[str, Any] = {
            "nopython": True,
            "nogil": True,
            "error_model": "numpy",  # a check for division by zero would stop vectorisation
            "fastmath": set(fastmath),
            "forceinline": inline,
            "_nrt": allocates,
            "no_cfunc_wrapper": True,
        }
        compiled = _Kernel(function, locals={}, targetoptions=options)
        compiled.enable_caching()
        return compiled

    return compile_lazily
