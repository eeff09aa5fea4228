"""The ``hmtseg`` command: options and printing, over the package's public names."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ..messages import naming
from .arguments import make_parser
from .console import EXPECTED_ERRORS, FLAGS, report, reporting_warnings
from .startup import importing


class _Terminated(KeyboardInterrupt):
    """SIGTERM, as an exception, so that unfinished files are cleared away."""


@contextmanager
def _terminable() -> Iterator[None]:
    def stop(*_: Any) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    args = make_parser().parse_args(argv)
    args.owns_process, args.words = argv is None, ["hmtseg", *(argv or sys.argv[1:])]
    # What tifffile logs about a damaged file is followed by an error of ours.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    with reporting_warnings(), naming(settings=FLAGS), _terminable():
        try:
            # Importing one command alone keeps --help and mistyped options quick.
            with importing(args):
                command = import_module(f"{__name__}.{args.command}")
            return int(command.run(args) or 0)
        except EXPECTED_ERRORS as error:
            report(error)
            return 1
        except KeyboardInterrupt as interruption:
            report("Interrupted.")
            return 143 if isinstance(interruption, _Terminated) else 130
