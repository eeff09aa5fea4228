"""Going on past an image or an output that fails."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .._validation.extras import naming_extras
from .._validation.wording import naming
from ._job import FILE_ERRORS, Report


@dataclass
class Errors:
    """Adds each failure to a report, and tells ``on_error``."""

    report: Report
    on_error: Callable[[Exception], None] | None

    @contextmanager
    def attempt(self, path: Path, output: str | None = None) -> Iterator[None]:
        """Around the work on an image, or on one of its further outputs."""
        try:
            with naming([path]), naming_extras():
                yield
        except FILE_ERRORS as error:
            self.add(path, error, output)

    def add(self, path: Path, error: Exception, output: str | None = None) -> None:
        named = _named(error, path, output)
        self.report.failed.setdefault(path, named)
        if self.on_error:
            self.on_error(named)


def _named(error: Exception, path: Path, output: str | None) -> Exception:
    """An error that names the file, and holds none of its pixels through a traceback."""
    text = str(error) or type(error).__name__
    if output:
        text = f"{path} gets no {output}: {text}"
    elif str(path) not in text:
        text = f"{path}: {text}"
    if isinstance(error, ModuleNotFoundError):
        return ModuleNotFoundError(text, name=error.name)
    return next(kind for kind in FILE_ERRORS if isinstance(error, kind))(text)
