"""The ``hmtseg`` command: a thin layer of files over the estimators."""

import logging
import warnings
from collections.abc import Sequence
from importlib import import_module

from .arguments import make_parser
from .console import EXPECTED_ERRORS, report


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    args = make_parser().parse_args(argv)
    # What tifffile logs about a damaged file is followed by an error of ours.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: report(message, "warning")  # type: ignore
        try:
            # Importing one command alone keeps --help and mistyped options quick.
            return int(import_module(f"{__name__}.{args.command}").run(args) or 0)
        except EXPECTED_ERRORS as error:
            report(error)
            return 1
        except KeyboardInterrupt:
            report("Interrupted.")
            return 130
