"""Giving a job its frames: those of an image or a series, or a scene of tiles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.wording import naming
from ..io._image import Image
from ..io._pixels import count_channels
from ..io._raster import Box, Lazy, Raster, check_size, reading
from ..io._reading import Reading
from ._job import Frame, Job, Result, Source
from ._scenes import Scene


@dataclass
class Worker:
    """Has a job process one image or scene. The last three are as in `Frame`."""

    job: Job
    reading: Reading
    needs: set[str]
    scratch: Path
    advance: Callable[[float], None]

    @contextmanager
    def _opened(self, source: Source) -> Iterator[tuple[Raster, Image]]:
        with self.reading.open(source.path, self.job.n_channels) as raster:
            raster.streamed &= self.job.streams
            with reading(source.path):
                check_size(raster.frame_shape, raster.streamed)
            with self.reading.lazily(
                raster, self.job.n_channels or count_channels(raster)
            ) as image:
                yield raster, image

    @contextmanager
    def image(self, source: Source, known: Any) -> Iterator[Result]:
        """An image's result, whose file stays open for the outputs."""
        with self._opened(source) as (raster, image):
            if "T" not in raster.axes:
                yield self._process(raster, image, known, 0, 1)
                return
            frames, results = image.frames(), []
            for number, (frame, name) in enumerate(zip(frames, image.frame_names(), strict=True)):
                self.advance(number / len(frames))
                with naming([name]):
                    given = None if known is None else known[number]
                    values = self._process(raster, frame, given, number, len(frames)).values
                # Memory must not grow with a series' length.
                for key in [] if raster.streamed else _maps_in(values, frame):
                    values[key] = _set_aside(values[key], self.scratch / f"{number}-{key}", frame)
                results.append(Result(frame, values, raster.streamed))
            keys = _maps_in(results[0].values, frames[0])
            maps = {key: _joined([result[key] for result in results]) for key in keys}
            yield Result(image, maps, raster.streamed, results)

    def _process(self, raster: Raster, lazy: Image, known: Any, number: int, of: int) -> Result:
        def advance(share: float) -> None:
            self.advance((number + share) / of)

        image = lazy if raster.streamed else self.reading.loaded(raster, lazy)
        frame = Frame(
            image, raster.streamed, known, self.needs, self.scratch / str(number), advance
        )
        return Result(image, dict(self.job.process(frame)), raster.streamed)

    def scene(self, scene: Scene, known: dict[Source, Any]) -> Result:
        image, stage = scene.image(), self.scratch / "scene"
        frame = Frame(image, scene.streamed, scene.joined(known), self.needs, stage, self.advance)
        return Result(image, dict(self.job.process(frame)), scene.streamed)

    @contextmanager
    def tile(self, scene: Scene, whole: Result, source: Source) -> Iterator[Result]:
        """A tile's part of its scene's result."""
        if source.path in scene.errors:
            raise scene.errors[source.path]
        maps = {key: scene.cut(whole[key], source) for key in _maps_in(whole.values, whole.image)}
        with self._opened(source) as (raster, image):
            if raster.streamed:
                yield Result(image, whole.values | maps, streamed=True)
            else:
                image = self.reading.loaded(raster, image)
                yield Result(image, whole.values | maps | self.job.judge_tile(image))


def _maps_in(values: dict[str, Any], like: Image) -> list[str]:
    grid = like.grid_shape
    return [key for key, x in values.items() if getattr(x, "shape", ())[: len(grid)] == grid]


def _set_aside(array: np.ndarray, path: Path, like: Image) -> Lazy:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.save(file, array)

    def read(window: Box) -> np.ndarray:
        return np.array(np.load(path, mmap_mode="r")[window])

    return Lazy(array.shape, array.dtype, read, len(like.grid_axes))


def _joined(frames: list[Lazy]) -> Lazy:
    def read(window: Box) -> np.ndarray:
        return np.stack([frame[window[1:]] for frame in frames[window[0]]])

    return Lazy((len(frames), *frames[0].shape), frames[0].dtype, read, frames[0].n_axes + 1)
