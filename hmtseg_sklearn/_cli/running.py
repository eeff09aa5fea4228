"""What the commands that write a folder of results share."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import batch
from .console import printable, progress, report
from .inputs import reading

MAX_NAMES = 5  # of the files that were passed over


@contextmanager
def run_options(args: Namespace, title: str) -> Iterator[dict[str, Any]]:
    """The keywords of `batch.run`, with a bar that shows its progress."""
    with progress(None, title, 100) as bar:
        yield {
            "recursive": args.recursive,
            "overwrite": args.overwrite,
            "resume": args.resume,
            "command": args.words,
            "progress": lambda share: bar.update(int(100 * share) - bar.n),
            "on_error": report,
            **reading(args),
        }


def summarise(done: batch.Report, args: Namespace, noun: str = "label image(s)") -> int:
    """Count every file, and return the exit status."""
    if done.scenes:
        print(f"Took {sum(map(len, done.scenes))} adjacent tiles as {len(done.scenes)} scene(s)")
    if done.written:
        n_images = len({*done.written, *done.failed, *done.up_to_date})
        print(f"Wrote {len(done.written)} of {n_images} {noun} to {printable(args.output)}")
    n_done, n_current = (len(x.keys() - done.failed) for x in (done.written, done.up_to_date))
    reasons = [f"{n_current} up to date"] if n_current else []
    if others := done.passed_over:
        names = ", ".join(map(str, others[:MAX_NAMES])) + ", ..." * (len(others) > MAX_NAMES)
        reasons.append(f"{len(others)} not an image: {names}")
    why = f" ({'; '.join(reasons)})" if reasons else ""
    counts = f"{n_done} done, {len(done.failed)} failed, {n_current + len(others)} passed over"
    print(printable(counts + why))
    return int(bool(done.failed))
