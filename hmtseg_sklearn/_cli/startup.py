"""Starting quickly."""

import gc
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing(args: Namespace) -> Iterator[None]:
    """Spare the garbage collector the objects of modules, none of which it could free."""
    if not args.owns_process:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
