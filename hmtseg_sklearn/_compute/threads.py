"""Running independent jobs on threads, with results that do not depend on their number."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock, local
from typing import Any, Generic, TypeVar

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

SMALL_IMAGE = 2**15  # pixels

_thread = local()

Job = TypeVar("Job")
Result = TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _limit_this_thread() -> list[tuple[Any, int]]:
    """MKL, and BLAS on OpenMP, have a limit for each thread. Returns the limits that were set."""
    before = [
        (library, library.num_threads)
        for library in _blas().lib_controllers
        if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
    ]
    for library, _ in before:
        library.set_num_threads(1)
    _thread.is_limited = True
    return before


def _on_a_new_thread(function: Callable[[], Result]) -> Result:
    """From 3.8, threadpoolctl obeys only the first thread to set a limit, until it ends."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside: the process's limit, and its own."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = Lock()
        self.n_callers = 0
        self.limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if self.n_callers == 0:
                self.limit = _on_a_new_thread(lambda: _blas().limit(limits=1))
            self.n_callers += 1
        was_limited, before = getattr(_thread, "is_limited", False), _limit_this_thread()
        try:
            yield
        finally:
            _thread.is_limited = was_limited
            for library, n_threads in before:
                library.set_num_threads(n_threads)
            with self.lock:
                self.n_callers -= 1
                if self.n_callers == 0:
                    _on_a_new_thread(self.limit.restore_original_limits)


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset)


class lazy(Generic[Result]):
    """`functools.cached_property`, which before Python 3.12 locks all instances as one."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: Any = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


def threads_for(images: Sequence[Any], n_jobs: int | None) -> int:
    """How many threads to spend on ``images``: on small ones they would only fight for the GIL."""
    n_pixels = sum(math.prod(image.shape[: max(image.ndim - 1, 2)]) for image in images)
    return effective_n_jobs(n_jobs) if n_pixels >= SMALL_IMAGE * len(images) else 1


def thread_map(
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    n_jobs: int | None,
    progress: str | None = None,
) -> list[Result]:
    """Return ``function`` of each job, in order; ``progress`` titles a bar on long work.

    ``n_jobs`` means what it does in joblib, whose own pool polls every 10 ms: longer than many
    of these jobs take.
    """
    n_threads = 1 if n_jobs == 1 else min(effective_n_jobs(n_jobs), len(jobs))

    def collect(results: Iterator[Result]) -> list[Result]:
        return list(tqdm(results, progress, len(jobs), delay=0.5) if progress else results)

    if n_threads <= 1 and getattr(_thread, "is_limited", False):
        return collect(map(function, jobs))
    with serial_blas():
        if n_threads <= 1:
            return collect(map(function, jobs))
        pool = ThreadPoolExecutor(n_threads, initializer=_limit_this_thread)
        try:
            return collect(pool.map(function, jobs))
        finally:
            pool.shutdown(cancel_futures=True)
