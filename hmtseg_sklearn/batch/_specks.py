"""Settling ``min_size="auto"`` for a folder of results, before any object is measured.

One size for each class serves every image, so that it cannot move with what is being compared.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from .._validation.wording import naming
from ..io._image import Image
from ..io._reading import Reading
from ..measure._codes import parts
from ..measure._specks import speck_limits
from ._job import FILE_ERRORS, Source
from ._ledger import Json, read_run_file
from ._measuring import Measuring

MAX_FRAMES = 12  # that are looked at, from all over the run
MAX_WINDOWS = 24  # in all, of those that are streamed
DECISIVE = ("min_size", "classes", "connectivity", "split")  # of the settings
Item = TypeVar("Item")


@dataclass
class Sifting:
    measuring: Measuring
    folder: Path
    overwrite: bool
    cancel: Callable[[], bool] | None

    def settle(
        self,
        sources: list[Source],
        reading: Reading,
        n_channels: int,
        model: str,
        segment: Callable[[Source, Image], dict[str, Any]],
    ) -> None:
        """Keep the folder's sizes, or else choose them on a sample of the run's images."""
        replaced = {source.name for source in sources if self.overwrite}
        if (sizes := self._recorded(model, replaced)) is None:
            found = []
            for source, image in self._sample(sources, reading, n_channels):
                with suppress(*FILE_ERRORS), naming([source.path]):  # reported in its turn
                    found.append(self.measuring.sizes(segment(source, image)["labels"], image))
            sizes = speck_limits(found)
        self.measuring.settle(sizes)

    def _recorded(self, model: str, replaced: Collection[str]) -> Json | None:
        """The sizes of the results that are to stay, if the model of this hash made any."""
        latest, settings = read_run_file(self.folder) or {}, self.measuring.settings
        runs = {**latest.get("earlier", {}), latest.get("id"): latest}
        alike = {key for key, run in runs.items() if run.get("model", {}).get("hash") == model}
        for name, record in latest.get("inputs", {}).items():
            if name in replaced or record["run"] not in alike:
                continue
            for own in (made.get("settings", {}) for made in record["outputs"].values()):
                if "min_sizes" in own and all(own.get(key) == settings[key] for key in DECISIVE):
                    return own["min_sizes"]
        return None

    def _sample(
        self, sources: list[Source], reading: Reading, n_channels: int
    ) -> Iterator[tuple[Source, Image]]:
        """Whole frames, and windows of those that are streamed."""
        frames = [(x, time) for x in sources for time in range(len(x.header.frame_names()))]
        chosen = spread(frames, MAX_FRAMES)
        for source, time in chosen:
            with (
                suppress(*FILE_ERRORS),
                reading.open(source.path, n_channels) as raster,
                reading.lazily(raster, n_channels) as image,
            ):
                frame = image[time] if "T" in image.grid_axes else image
                windows = spread(parts(frame.grid_shape), MAX_WINDOWS // len(chosen))
                for window in windows if raster.streamed else [None]:
                    if self.cancel and self.cancel():
                        return
                    with suppress(ValueError):  # it lies outside the region
                        yield source, reading.loaded(raster, frame[window] if window else frame)


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """The middle one of each of ``most`` equal stretches, or all if they are fewer."""
    n_chosen = min(most, len(items))
    return [items[(2 * place + 1) * len(items) // (2 * n_chosen)] for place in range(n_chosen)]
