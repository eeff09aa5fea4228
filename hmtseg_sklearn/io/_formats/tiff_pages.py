"""Which pages of a TIFF are its image or stack, and reading some of them alone."""

import struct
import warnings
from math import prod
from threading import Lock
from typing import Any

import numpy as np
import tifffile

from .._raster import Box
from .request import Request

THUMBNAIL_SIDE = 256
THUMBNAIL_RATIO = 4
PADDING = 16  # bytes that a writer may leave after a page
_PREVIEW_NAMES = ("thumbnail", "label", "macro", "overview")


def _is_marked_preview(series: Any) -> bool:
    return series.keyframe.is_reduced or series.name.lower() in _PREVIEW_NAMES


def _is_thumbnail(series: Any, main: Any) -> bool:
    """Whether an unmarked page is much smaller than the image, and tiny or of its proportions."""
    sides = np.array([series.keyframe.imagelength, series.keyframe.imagewidth])
    down, across = np.divide([main.keyframe.imagelength, main.keyframe.imagewidth], sides)
    alike = abs(down / across - 1) < 0.1 or sides.max() <= THUMBNAIL_SIDE
    return len(series.pages) == 1 and min(down, across) >= THUMBNAIL_RATIO and alike


def main_series(tiff: tifffile.TiffFile, request: Request) -> Any:
    if not tiff.pages:
        raise ValueError("it has no pages; it may be cut short")
    images = [series for series in tiff.series if not series.keyframe.is_mask]
    largest = max(images, key=lambda x: x.keyframe.imagelength * x.keyframe.imagewidth)
    # An overview of the whole slide may be larger than the image.
    kept = [x for x in images if not (_is_marked_preview(x) or _is_thumbnail(x, largest))]
    main, *others = kept or [largest]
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
    names = [x.name if tiff.is_ome else "" for x in kept]
    return kept[request.choose(names, [f"pages of {x.shape}, {x.dtype}" for x in kept])]


def check_complete(tiff: tifffile.TiffFile, series: Any) -> None:
    """Of a stack that is cut short, tifffile gives the pages that it finds, or blank ones."""
    if _lacks_stated_pages(series) or _lacks_further_pages(tiff, series):
        raise ValueError("some of its pages are missing; it may be cut short, or one of a set")


def _lacks_stated_pages(series: Any) -> bool:
    """Whether a series has less than its shape says."""
    page, n_pages = series.keyframe, prod(series.shape) // series.keyframe.size
    if n_pages > 1 and series.dataoffset is not None and not series.is_multifile:
        return series.dataoffset + series.nbytes > page.parent.filehandle.size
    if len(series.pages) < n_pages and not series.is_truncated:
        return True
    return any(x is None or _is_cut(x) for x in series.pages)


def _is_cut(page: Any) -> bool:
    """Decoders fill in what a tile lacks. Plain strips fail anyway, and may misstate sizes."""
    is_plain = page.keyframe.compression == 1 and not page.keyframe.is_tiled
    return not is_plain and _end_of_data(page) > page.parent.filehandle.size


def _lacks_further_pages(tiff: tifffile.TiffFile, series: Any) -> bool:
    """Whether there should be more pages, where tifffile has only counted those that it found."""
    page, file = series.keyframe, tiff.filehandle
    n_pages = prod(series.shape) // page.size
    counted = series.kind in ("generic", "uniform", "") or "I" in series.axes
    if not (counted or (n_pages == 1 and series.kind in ("shaped", "imagej"))):
        return False
    file.seek(tiff.pages.next_page_offset or 0)
    points_on = any(file.read(tiff.tiff.offsetsize))  # the last page points to one more
    claims_more = _n_claimed(tiff, page) > n_pages
    if len(tiff.pages) > 1 or not (points_on or claims_more):
        return points_on or claims_more
    # A lone page that ends its file is whole: some cameras leave a stray pointer, and a slice that
    # another program saved may keep its stack's header.
    end = max(_end_of_data(page), *(tag.valueoffset + tag.valuebytecount for tag in page.tags))
    has_room = claims_more and file.size - page.dataoffsets[0] >= 2 * page.nbytes
    if file.size > end + PADDING or has_room:
        return True
    warnings.warn(
        f"{file.path} speaks of a second page that it does not hold, and is read as one image. If "
        "it was a stack, it is cut short.",
        stacklevel=2,
    )
    return False


def _n_claimed(tiff: tifffile.TiffFile, page: Any) -> int:
    """The number of pages by the description that Fiji or tifffile wrote."""
    if shaped := tiff.shaped_metadata:
        return prod(shaped[0].get("shape", ())) // page.size
    return (tiff.imagej_metadata or {}).get("images", 1)


def _end_of_data(page: Any) -> int:
    return max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)


def lost_tags(tiff: tifffile.TiffFile) -> str:
    """A remark if tifffile has passed over tags, as it does those that are cut off the file."""
    page, file, layout = tiff.pages.first, tiff.filehandle, tiff.tiff
    file.seek(page.offset)
    [n_tags] = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    return "part of its metadata is damaged or cut off" if len(page.tags) < n_tags else ""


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
        start = None if self.series.is_multifile else self.series.dataoffset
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
