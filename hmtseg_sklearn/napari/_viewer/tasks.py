"""Work on another thread, whose errors and warnings come back as plain sentences."""

import logging
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QObject, QThreadPool, Signal
from superqt.utils import create_worker

from ...exceptions import LowRecallWarning, UnusedEvidenceWarning
from ...messages import extra_needed, naming

ADVANCED = "Advanced"
ADAPT: dict[bool | str, str] = {
    "auto": "Allow for noise and sharpness",
    True: "Correct exposure too",
    False: "Make no allowance",
}
# The library's messages name parameters, where the user of the viewer needs its controls.
CONTROLS = {
    **{f"adapt={value!r}": f'"{title}" under {ADVANCED}' for value, title in ADAPT.items()},
    "pixel_size": f'"Pixel size" under {ADVANCED}',
    "slice_step": f'the slices\' step, by "Pixel size" under {ADVANCED}',
    "min_size": '"Least size" under Objects',
    "n_points": "the number of points",
    "recursive=True": '"Look in subfolders too"',
    "resume=True": '"Resume"',
    "overwrite=True": '"Replace existing files"',
    "check_range=False": "check_range=False in Python, or --no-range-check in the command",
    "axes": "the command --axes",
    "image.pixels": "--as-is to the command",
}
# The workbench tells these itself, since it knows the classes' names and what the user ticked.
_RETOLD = (LowRecallWarning, UnusedEvidenceWarning)
MIN_THREADS = 8  # with Qt's one for each core, a stroke could wait for a whole folder


def describe(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and (advice := extra_needed(error)):
        return advice
    if isinstance(error, MemoryError):
        return "There is not enough memory for this. Close some images, or crop them."
    if isinstance(error, ValueError | OSError):
        return " ".join(str(error).splitlines())
    logging.getLogger(__name__).error("Unexpected error", exc_info=error)
    return f"An unexpected error occurred ({type(error).__name__}: {error})."


def _attempt(work: Callable[[], Any]) -> tuple[Any, str]:
    try:
        with naming(settings=CONTROLS):
            return work(), ""
    except Exception as error:
        return None, describe(error)


class Task(QObject):
    """Runs one function at a time. ``title`` says what it is doing, and is empty between."""

    warned = Signal(str, object)  # the message, and its category
    ended = Signal(object, object, str)  # the callback, the outcome, and the problem if it failed

    def __init__(self) -> None:
        super().__init__()
        self.title = ""
        self._then: Any = None
        pool = QThreadPool.globalInstance()
        pool.setMaxThreadCount(max(pool.maxThreadCount(), MIN_THREADS))

    def start(self, title: str, work: Callable[[], Any], then: Any = None) -> None:
        self.title, self._then = title, then
        # napari's own wrapper would show each warning again, as a notification with a traceback.
        create_worker(_attempt, work, _connect={"returned": self._end, "warned": self._warn})

    def _end(self, outcome: tuple[Any, str]) -> None:
        self.title, then, self._then = "", self._then, None
        self.ended.emit(then, *outcome)

    def _warn(self, warning: tuple[Any, ...]) -> None:
        message, category, *_ = warning
        if issubclass(category, UserWarning) and category not in _RETOLD:
            self.warned.emit(str(message), category)
