"""Which pages of a TIFF are its image or stack, and reading some of them alone."""

from math import prod
from threading import Lock
from typing import Any

import numpy as np
import tifffile

from .._raster import Box, Refused

THUMBNAIL_SIDE = 256
THUMBNAIL_RATIO = 4
_PREVIEW_NAMES = ("thumbnail", "label", "macro", "overview")


def _is_marked_preview(series: Any) -> bool:
    return series.keyframe.is_reduced or series.name.lower() in _PREVIEW_NAMES


def _is_thumbnail(series: Any, main: Any) -> bool:
    """Whether an unmarked page is much smaller than the image, and tiny or of its proportions."""
    sides = np.array([series.keyframe.imagelength, series.keyframe.imagewidth])
    down, across = np.divide([main.keyframe.imagelength, main.keyframe.imagewidth], sides)
    alike = abs(down / across - 1) < 0.1 or sides.max() <= THUMBNAIL_SIDE
    return len(series.pages) == 1 and min(down, across) >= THUMBNAIL_RATIO and alike


def main_series(tiff: tifffile.TiffFile) -> Any:
    images = [series for series in tiff.series if not series.keyframe.is_mask]
    main = max(images, key=lambda series: series.keyframe.imagelength * series.keyframe.imagewidth)
    others = [
        series
        for series in images
        if not (series is main or _is_marked_preview(series) or _is_thumbnail(series, main))
    ]
    if not others:
        return main
    # A stack that tifffile wrote a page at a time is a series for each page.
    page = main.keyframe
    if tiff.is_shaped and all(
        (x.shape, x.dtype) == (page.shape, page.dtype) for x in (main, *others)
    ):
        pages = [series.keyframe for series in (main, *others)]
        return tifffile.TiffPageSeries(
            pages, (len(pages), *page.shape), page.dtype, f"I{page.axes}"
        )
    raise Refused(f"holds {len(others) + 1} kinds of pages; save each as a file of its own.")


def check_complete(tiff: tifffile.TiffFile, series: Any) -> None:
    """Of a stack that is cut short, tifffile gives the pages that it finds, or blank ones."""
    page, file = series.keyframe, tiff.filehandle
    n_pages = prod(series.shape) // page.size
    claimed = (tiff.imagej_metadata or {}).get("images", 1) if series.kind == "generic" else 1
    cut = n_pages > 1 and series.dataoffset is None and any(x is None for x in series.pages)
    if series.kind in ("generic", "uniform") and max(n_pages, claimed) > 1:
        file.seek(tiff.pages.next_page_offset or 0)
        cut |= any(file.read(tiff.tiff.offsetsize))  # the last page points to one more
        # A slice that another program saved may keep its stack's header, but has no room for more.
        cut |= claimed > n_pages and file.size - page.dataoffsets[0] >= (n_pages + 1) * page.nbytes
    if cut:
        raise ValueError("some of its pages are missing; it may be cut short, or one of a set")


class Pages:
    """A series as a sliceable array, so that a long time-lapse need not be in memory."""

    def __init__(self, tiff: tifffile.TiffFile, series: Any) -> None:
        self.tiff, self.series, self.page, self.lock = tiff, series, series.keyframe, Lock()
        sides = series.shape[: -self.page.ndim]
        self.numbers = np.arange(prod(sides)).reshape(sides)

    def __getitem__(self, key: Box) -> np.ndarray:
        numbers = self.numbers[key[: self.numbers.ndim]]
        with self.lock:
            pages = self._read(numbers.ravel().tolist())
        return pages.reshape(*numbers.shape, *self.page.shape)[..., *key[numbers.ndim :]]

    def _read(self, numbers: list[int]) -> Any:
        start = self.series.dataoffset
        if len(numbers) == self.numbers.size:
            return self.series.asarray()
        if start is None:
            return self.tiff.asarray(key=numbers, series=self.series)
        # Past 4 GiB, Fiji describes the first page alone, and the others follow it.
        pages = np.empty((len(numbers), self.page.size), self.page.dtype)
        stored, file = self.tiff.byteorder + pages.dtype.char, self.series.parent.filehandle
        for page, number in zip(pages, numbers, strict=True):
            page[:] = file.read_array(stored, page.size, start + number * page.nbytes)
        return pages
