"""What a command tells the runner, a `Job` and its outputs, and what the runner hands to those."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from ..io._image import Image

# What one file can be at fault for, so that the others are still worth doing.
FILE_ERRORS = (ValueError, OSError, MemoryError, ModuleNotFoundError)
OUTPUT_NAME = re.compile(r"[\w-]+")  # since it names a table or a subfolder


@dataclass(eq=False)
class Source:
    """One image of a run, as far as its header tells.

    Attributes
    ----------
    path : Path
    name : str
        What the tables call it.
    header : Image
        Its shape, axes, pixel size and place. The pixels are blank.
    streamed : bool
        It is a Zarr store, or so large that it is read in parts.
    files : list of Path
        All that its results depend on: its own files, its region and its mask.
    mask : Path or None
    bands : hashable
        Equal for images whose channels are of one kind.
    """

    path: Path
    name: str
    header: Image
    streamed: bool
    files: list[Path]
    mask: Path | None
    bands: Hashable


@dataclass
class Frame:
    """What a job works on at once: an image, a volume, a frame of a series, or a scene of tiles.

    Attributes
    ----------
    image : Image
    streamed : bool
        The pixels are not in memory, and are read by slicing them.
    known : array or None
        Its part of what `Job.read_known` gave.
    needs : set of str
        The `needs` of the outputs that are to be made.
    scratch : Path
        A name for a folder, which is deleted once the outputs are written.
    advance : callable
        May be given the share of the frame that is done. It raises if the run is cancelled.
    """

    image: Image
    streamed: bool
    known: Any
    needs: set[str]
    scratch: Path
    advance: Callable[[float], None]


@dataclass
class Result:
    """What a job found in an image. ``result[key]`` is an entry of what `Job.process` gave.

    Attributes
    ----------
    image : Image
    values : dict
        Of a series, it holds the maps alone, with time first. The maps of a series or of a
        streamed image are on the disk: read them by slicing, or whole with ``[()]``.
    streamed : bool
    frames : list of Result
        One for each frame of a series. Anything else is its own only frame.
    """

    image: Image
    values: dict[str, Any]
    streamed: bool = False
    series: list["Result"] = field(default_factory=list, repr=False)

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    @property
    def frames(self) -> list["Result"]:
        return self.series or [self]


@dataclass
class Report:
    """What a run did.

    Attributes
    ----------
    written : dict
        From each image that is done to its label image.
    failed : dict
        From each image that failed to its first error. If only a further output of it failed, it
        is in ``written`` too.
    cancelled : bool
    masks : dict
        From each image that is done, and had known labels, to the file that held them.
    novelty : dict
        From each image that is done to its ``image_novelty``: a list, with one for each frame.
        NaN if the model cannot judge it.
    up_to_date : dict
        From each image that ``resume`` had no need to do to its label image.
    passed_over : list of Path
        What the folders held besides images, their sidecars and their masks.
    scenes : list of lists of Path
        The tiles that were taken as one image.
    specks : list of tuples
        For each class of which objects were left out of the table: its name, the least size in
        pixels, and how many were smaller.
    """

    written: dict[Path, Path] = field(default_factory=dict)
    failed: dict[Path, Exception] = field(default_factory=dict)
    cancelled: bool = False
    masks: dict[Path, Path] = field(default_factory=dict)
    novelty: dict[Path, list[float]] = field(default_factory=dict)
    up_to_date: dict[Path, Path] = field(default_factory=dict)
    passed_over: list[Path] = field(default_factory=list)
    scenes: list[list[Path]] = field(default_factory=list)
    specks: list[tuple[str, int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class Output:
    """What the outputs of an image have in common."""

    name: str
    _: KW_ONLY
    settings: Mapping[str, Any] = field(default_factory=dict)
    needs: Collection[str] = ()
    check: Callable[[Source], Any] | None = None

    def __post_init__(self) -> None:
        if not OUTPUT_NAME.fullmatch(self.name):
            raise ValueError(f"An output's name has letters, digits, _ and - alone: {self.name!r}.")


@dataclass(frozen=True)
class FileOutput(Output):
    """A file for each image, in the subfolder ``name``; or in the folder itself, if it is first.

    Parameters
    ----------
    name : str
    suffix : str, or callable from a `Source` to one
    write : callable
        Is given a path to write, and the image's `Result`.
    settings : dict, optional
        What it depends on, besides the job's own. ``resume`` makes it again if they change.
    needs : collection of str, optional
        The entries of the result that the job makes only on request.
    check : callable, optional
        Is given each `Source` before any work, and may refuse it this output with a ValueError.
    """

    suffix: str | Callable[[Source], str]
    write: Callable[[Path, Result], Any]


@dataclass(frozen=True)
class TableOutput(Output):
    """Rows of ``name.csv``, after columns that name their image and any frame.

    Parameters
    ----------
    name : str
    rows : callable
        From the `Result` of a frame to a dict of columns, or None.
    columns : collection of str
        Some that it always has, which tell the table from another file of its name.
    rank : str, optional
        A column of numbers. The greatest come first, where otherwise images go by name.
    unasked : bool, default=False
        Every run makes it. So its rows are replaced freely, and another file of its name stays.
    settings, needs, check
        As in `FileOutput`.
    """

    rows: Callable[[Result], Mapping[str, Any] | None]
    columns: Collection[str] = ()
    rank: str | None = None
    unasked: bool = False


@dataclass(frozen=True)
class SummaryOutput:
    """One file for the whole run, which is written once the images' files and tables are.

    Parameters
    ----------
    name : str
        With its suffix.
    write : callable
        Is given a path to write, the folder of results, and the run's `Report`.
    """

    name: str
    write: Callable[[Path, Path, Report], Any]


class Job(ABC):
    """What a command does to each image. A subclass has `outputs`, `describe` and `process`.

    Attributes
    ----------
    outputs : sequence of FileOutput, TableOutput and SummaryOutput
        The first is a `FileOutput`. It is put in place last, and so marks an image as finished.
    n_channels : int or None
        The model's, which settles what is transparency and what is grey. It may be set by `fit`.
    streams : bool, default=False
        `process` takes streamed frames. Adjacent tiles of a map are then given as one.
    """

    outputs: Sequence[Output | SummaryOutput]
    n_channels: int | None = None
    streams: bool = False

    def check(self, source: Source) -> None:
        """Refuse an image from its header, with a ValueError."""
        return

    def fit(self, sources: list[Source], reading: dict[str, Any]) -> None:
        """Learn, before any image is processed. ``reading`` has the keywords of `io.read_image`."""
        return

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """All that the results depend on, as JSON. ``resume`` starts anew if any of it changes."""

    def read_known(self, source: Source) -> Any:
        """The labels in a source's mask, as a masked array on its grid; or None."""
        return None

    @abstractmethod
    def process(self, frame: Frame) -> dict[str, Any]:
        """A frame's results. Maps, which are arrays on its grid, are joined and cut as it is."""

    def judge_tile(self, tile: Image) -> dict[str, Any]:
        """Results of one tile of a scene, in place of those that are the whole scene's."""
        return {}
