"""Writing results as a Zarr array, or as OME-Zarr with the axes, scale and levels of the input."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ..._colors import hex_color
from ..._compute.threads import thread_map
from ..._grid.tiles import Window
from ..._validation.resampling import nearest
from .._image import Image
from .._legend import LabelFormat
from .._raster import NOTES_KEY, Lazy, arranged
from .zarr import axis_letters

TILE = 512
N_WRITERS = 2


class Store:
    """A new Zarr array with named axes, which is used as ``(H, W)`` or ``(H, W, C)``.

    It is written one chunk at a time: Zarr goes on writing a call's other chunks after one has
    failed, which would bring back a folder that was cleared away.
    """

    def __init__(
        self, path: Path, shape: tuple[int, ...], dtype: Any, axes: str = "", **options: Any
    ) -> None:
        self.shape, self.dtype, self.axes = shape, np.dtype(dtype), axes or "YXC"[: len(shape)]
        sizes = dict(zip("YXC", shape, strict=False))
        stored = tuple(sizes.get(axis, 1) for axis in self.axes)
        chunks = tuple((sizes | {"Y": TILE, "X": TILE}).get(axis, 1) for axis in self.axes)
        self.array = zarr.create_array(path, shape=stored, chunks=chunks, dtype=dtype, **options)
        self.planes = arranged(lambda: self.array, stored, dtype, self.axes)

    def __getitem__(self, window: Window) -> np.ndarray:
        part = self.planes[window]
        return part if len(self.shape) == 3 else part[:, :, 0]

    def __setitem__(self, window: tuple[slice, ...], values: np.ndarray) -> None:
        """``window`` must start at the corner of a chunk."""
        top, left = window[0].start, window[1].start
        order = ["YXC".index(axis) for axis in self.axes if axis in "YXC"]
        for rows, columns in _tiles(values.shape):
            parts = {
                "Y": slice(top + rows.start, top + rows.stop),
                "X": slice(left + columns.start, left + columns.stop),
                "C": slice(None),
            }
            place = tuple(parts.get(axis, 0) for axis in self.axes)
            self.array[place] = values[rows, columns].transpose(order)

    def fill(self, source: Any) -> None:
        def copy(window: Window) -> None:
            self[window] = source[window]

        # On other threads, since Ctrl-C must not leave this one's write running.
        thread_map(copy, _tiles(self.shape), N_WRITERS)


def _tiles(shape: tuple[int, ...]) -> list[Window]:
    down, across = ([slice(i, min(i + TILE, n)) for i in range(0, n, TILE)] for n in shape[:2])
    return list(product(down, across))


def _layout(path: Path, like: Image) -> dict[str, Any] | None:
    """The input's own OME layout, or one that keeps its pixel size; None for a plain array."""
    if "ome" in like.extras or not (like.pixel_size or path.stem.lower().endswith(".ome")):
        return like.extras.get("ome")
    unit = {"unit": "micrometer"} if like.pixel_size else {}
    scale = [1e6 * side for side in like.pixel_size] if like.pixel_size else [1.0, 1.0]
    axes = [{"name": name, "type": "space", **unit} for name in "yx"]
    levels = [(like.shape[:2], [{"type": "scale", "scale": scale}])]
    return {"axes": axes, "levels": levels, "shared": [], "format": 3}


def _write_ome(path: Path, array: Any, layout: dict[str, Any], more: dict[str, Any]) -> zarr.Group:
    # The input's channel axis goes. Probabilities get their own, between time and space.
    letters = axis_letters(axis["name"] for axis in layout["axes"])
    kept: list[Any] = [place for place, letter in enumerate(letters) if letter != "C"]
    if len(array.shape) == 3:
        kept.insert(sum(layout["axes"][place]["type"] == "time" for place in kept), None)
    axes = [{"name": "c", "type": "channel"} if i is None else layout["axes"][i] for i in kept]
    names = [axis["name"] for axis in axes]

    def on_axes(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
        neutral = {"scale": 1.0, "translation": 0.0}
        return [
            {"type": kind, kind: [neutral[kind] if i is None else step[kind][i] for i in kept]}
            for step in steps
            if (kind := step["type"]) in neutral
        ]

    new = layout["format"] == 3
    group = zarr.create_group(path, zarr_format=layout["format"])
    options: dict[str, Any] = {"zarr_format": layout["format"]}
    separator = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    options |= {"dimension_names": names} if new else separator
    datasets = []
    for level, (sides, steps) in enumerate(layout["levels"]):
        shape = (*sides, *array.shape[2:])
        store = Store(path / str(level), shape, array.dtype, axis_letters(names), **options)
        store.fill(Lazy(shape, array.dtype, partial(nearest, array, shape)) if level else array)
        datasets.append({"path": str(level), "coordinateTransformations": on_axes(steps)})
        array = store
    pyramid: Any = {"name": path.stem, "axes": axes, "datasets": datasets}
    if layout["shared"]:
        pyramid["coordinateTransformations"] = on_axes(layout["shared"])
    if new:
        group.attrs["ome"] = {"version": "0.5", "multiscales": [pyramid], **more}
    else:
        versioned = {key: value | {"version": "0.4"} for key, value in more.items()}
        group.attrs.update({"multiscales": [pyramid | {"version": "0.4"}], **versioned})
    return group


def _write(path: Path, array: Any, like: Image, ome: dict[str, Any]) -> Any:
    if layout := _layout(path, like):
        return _write_ome(path, array, layout, ome)
    store = Store(path, array.shape, array.dtype)
    store.fill(array)
    return store.array


def write_labels(path: Path, indices: Any, form: LabelFormat, like: Image) -> None:
    key = list(zip(form.indices.tolist(), form.titles, form.colors.values(), strict=False))
    label = {
        "colors": [{"label-value": index, "rgba": [*color, 255]} for index, _, color in key]
        + [{"label-value": form.missing_index, "rgba": [0, 0, 0, 0]}],
        "properties": [{"label-value": index, "class": title} for index, title, _ in key]
        + [{"label-value": form.missing_index, "missing": True}],
    }
    _write(path, indices, like, {"image-label": label}).attrs[NOTES_KEY] = form.notes


def write_bands(path: Path, bands: Any, form: LabelFormat, like: Image) -> None:
    window = {"min": 0.0, "max": 1.0, "start": 0.0, "end": 1.0}
    channels = [
        {"label": title, "color": hex_color(color)[1:].upper(), "window": window, "active": True}
        for title, color in zip(form.titles, form.colors.values(), strict=True)
    ]
    _write(path, bands, like, {"omero": {"channels": channels}}).attrs["bands"] = form.titles
