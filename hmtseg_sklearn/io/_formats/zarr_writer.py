"""Writing results as a Zarr array, or as OME-Zarr with the axes, scale and levels of the input."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ..._colors import Color, hex_color
from ..._compute.threads import thread_map
from ..._grid.tiles import boxes
from ..._validation.resampling import nearest
from .._image import Image, is_stack
from .._kinds import is_ome
from .._legend import LabelFormat
from .._raster import NOTES_KEY, Box, Lazy, arranged, plane_of
from .zarr import ome_letters

TILE = 512
N_WRITERS = 2


class Store(Lazy):
    """A new Zarr array with named ``axes``, which is used as ``(*grid)`` or ``(*grid, C)``.

    It is written one chunk at a time: Zarr goes on writing a call's other chunks after one has
    failed, which would bring back a folder that was cleared away.
    """

    def __init__(
        self,
        path: Path,
        shape: tuple[int, ...],
        dtype: Any,
        grid: str,
        axes: str = "",
        **options: Any,
    ) -> None:
        self.own = f"{grid}C"[: len(shape)]
        self.axes, sizes = axes or self.own, dict(zip(self.own, shape, strict=True))
        stored = tuple(sizes.get(axis, 1) for axis in self.axes)
        chunk = {"Y": TILE, "X": TILE, "C": sizes.get("C", 1)}
        chunks = tuple(chunk.get(axis, 1) for axis in self.axes)
        self.array = zarr.create_array(path, shape=stored, chunks=chunks, dtype=dtype, **options)
        values = arranged(lambda: self.array, stored, dtype, self.axes, grid)
        channels = slice(None) if "C" in sizes else 0
        super().__init__(shape, np.dtype(dtype), lambda x: values[x][..., channels], len(grid))

    def __setitem__(self, window: Box, values: np.ndarray) -> None:
        """``window`` must start at the corner of a chunk."""
        order = [self.own.index(axis) for axis in self.axes if axis in self.own]
        for part in _chunks(values.shape[: self.n_axes]):
            parts = {"C": slice(None)} | {
                axis: slice(at.start + own.start, at.start + own.stop)
                for axis, at, own in zip(self.own, window, part, strict=False)
            }
            place = tuple(parts.get(axis, 0) for axis in self.axes)
            self.array[place] = values[part].transpose(order)

    def fill(self, source: Any) -> None:
        """Copy an array, taking what is nearest if it is larger."""
        n_stack = self.n_axes - 2

        def copy(window: Any) -> None:
            if source.shape == self.shape:
                self[window] = source[window]
                return
            sides = zip(window[:n_stack], source.shape, self.shape, strict=False)
            plane = plane_of(source, [(2 * at.start + 1) * n // (2 * m) for at, n, m in sides])
            part = nearest(plane, self.shape[n_stack:], window[n_stack:])
            self[window] = part[(None,) * n_stack]

        # On other threads, since Ctrl-C must not leave this one's write running.
        thread_map(copy, _chunks(self.shape[: self.n_axes]), N_WRITERS)


def _chunks(shape: tuple[int, ...]) -> list[Box]:
    return boxes(shape, (1, 1, TILE, TILE)[-len(shape) :])


def _layout(path: Path, like: Image) -> dict[str, Any] | None:
    """The input's own OME layout, or one that keeps its pixel size; None for a plain array."""
    calibrated = like.pixel_size or like.slice_step
    if "ome" in like.extras or not (calibrated or is_ome(path)):
        return like.extras.get("ome")
    metres = dict(zip("ZYX", (like.slice_step, *(like.pixel_size or ())), strict=False))
    steps = {axis: (1e6 * side, "micrometer") for axis, side in metres.items() if side}
    steps |= {"T": (like.extras["frame_step"], "second")} if "frame_step" in like.extras else {}
    axes = [
        {"name": axis.lower(), "type": "time" if axis == "T" else "space"}
        | ({"unit": steps[axis][1]} if axis in steps else {})
        for axis in like.grid_axes
    ]
    scale = [steps[axis][0] if axis in steps else 1.0 for axis in like.grid_axes]
    sides = dict(zip(like.grid_axes, like.grid_shape, strict=True))
    levels = [(sides, [{"type": "scale", "scale": scale}])]
    return {"axes": axes, "levels": levels, "shared": [], "format": 3}


def _write_ome(
    path: Path, array: Any, grid: str, layout: dict[str, Any], more: dict[str, Any]
) -> zarr.Group:
    # The input's channel axis goes. Probabilities get their own, between time and space.
    letters = ome_letters(layout["axes"])
    kept: list[Any] = [place for place, letter in enumerate(letters) if letter != "C"]
    if len(array.shape) > len(grid):
        kept.insert(sum(layout["axes"][place].get("type") == "time" for place in kept), None)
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
        shape = (*(sides[axis] for axis in grid), *array.shape[len(grid) :])
        store = Store(path / str(level), shape, array.dtype, grid, ome_letters(axes), **options)
        store.fill(array)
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
        return _write_ome(path, array, like.grid_axes, layout, ome)
    names = list(f"{like.grid_axes}C".lower()[: len(array.shape)]) if is_stack(like) else None
    store = Store(path, array.shape, array.dtype, like.grid_axes, dimension_names=names)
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


def write_bands(path: Path, bands: Any, colors: list[tuple[str, Color]], like: Image) -> None:
    window = {"min": 0.0, "max": 1.0, "start": 0.0, "end": 1.0}
    channels = [
        {"label": title, "color": hex_color(color)[1:].upper(), "window": window, "active": True}
        for title, color in colors
    ]
    _write(path, bands, like, {"omero": {"channels": channels}}).attrs["bands"] = [
        x for x, _ in colors
    ]
