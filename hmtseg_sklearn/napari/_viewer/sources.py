"""Which of the viewer's layers are images to segment, and which are channels of one."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image

from .._core.boxes import Box
from .._core.opening import Opened, in_memory, read_part
from .._core.picture import Key, Picture
from .._core.settings import Reading
from . import geometry
from .overlays import is_overlay

MAX_CHANNEL_LAYERS = 8
MAX_GUESSED_CHANNELS = 4
_EVENTS = ("scale", "units", "translate", "rotate", "shear", "affine", "blending")


@dataclass(eq=False)
class _Source:
    """An image layer, with what it does not say itself."""

    layer: Any
    name: str
    path: Path | None
    file: Opened | None = None
    channels: slice = field(default_factory=lambda: slice(None))  # those of the file that it shows
    first_axis: str = ""  # "Z", "T" or "C", if the user has said
    n_edits: int = 0

    @property
    def data(self) -> Any:
        return self.layer.data[0] if self.layer.multiscale else self.layer.data

    @property
    def choices(self) -> str:
        """What the first axis could be."""
        if self.file and len(self.file.axes) != 3:
            return ""
        choices = "ZTC" if self.file else {2: "", 3: "ZTC", 4: "TC"}[self.layer.ndim]
        has_channels = self.file.n_channels > 1 if self.file else self.layer.rgb
        return choices.replace("C", "") if has_channels else choices

    @property
    def file_axes(self) -> str | None:
        if self.file:
            if self.axes.lstrip("C") == self.file.axes:
                return self.file.file_axes
            return self.axes.lstrip("C") if self.file.n_channels > 1 else self.axes
        return self.axes if self.path and self.layer.ndim > 2 else None

    @property
    def axes(self) -> str:
        """A letter for each axis of the layer."""
        ndim, shape = self.layer.ndim, self.data.shape
        if self.file:
            own = self.file.axes
            own = self.first_axis + own[1:] if self.first_axis and len(own) == 3 else own
            return "C" * (ndim - len(own)) + own
        if ndim == 2:
            return "YX"
        if ndim > 4 or (ndim == 4 and 1 < shape[1] <= MAX_GUESSED_CHANNELS):
            raise ValueError(
                f"{self.name} has shape {shape}. Split its channels into layers, or open its file "
                "with Open images."
            )
        label = str(self.layer.axis_labels[0]).upper()
        few = shape[0] <= MAX_GUESSED_CHANNELS and not self.layer.rgb
        guess = label[0] if label in ("Z", "T", "TIME", "C", "CHANNEL") else "C" if few else "Z"
        first = self.first_axis or guess
        return first + "YX" if ndim == 3 else "CZYX" if first == "C" else "TZYX"

    def reader(self) -> Callable[[Box], np.ndarray]:
        """It touches no layer, since another thread calls it."""
        if self.file and self.first_axis != "C":
            return partial(read_part, self.file.image, channels=self.channels)
        return partial(_read_layer, self.data, self.layer.rgb, self.axes[0] == "C")


def _resolved(path: Any) -> Path | None:
    return Path(path).resolve() if path and "://" not in str(path) else None


def _read_layer(data: Any, rgb: bool, channels_first: bool, box: Box) -> np.ndarray:
    pixels = data[(slice(None), *box) if channels_first else box]
    pixels = np.asanyarray(in_memory(pixels))
    if channels_first:
        return np.moveaxis(pixels, 0, -1)
    if not rgb or pixels.shape[-1] == 3:
        return pixels if rgb else pixels[..., None]
    clear = np.repeat(pixels[..., 3:] == 0, 3, axis=-1)
    return np.ma.masked_where(clear, pixels[..., :3]) if clear.any() else pixels[..., :3]


def _read_all(readers: list[Callable[[Box], np.ndarray]], box: Box) -> np.ndarray:
    parts = [read(box) for read in readers]
    join: Any = np.ma.concatenate if any(map(np.ma.is_masked, parts)) else np.concatenate
    return parts[0] if len(parts) == 1 else join(parts, axis=-1)


class Group(NamedTuple):
    """A picture and its layers."""

    picture: Picture
    layers: list[Any]
    first_axis: str
    choices: str  # what else the first axis could be


class Sources:
    """Follows the image layers in the order of their arrival, which dragging them cannot change."""

    def __init__(self, viewer: Any, changed: Callable[[], None], shown: Callable[[Any], None]):
        self._viewer, self._changed, self._shown = viewer, changed, shown
        self._sources: list[_Source] = []
        self._pictures: dict[Any, Picture] = {}
        self._refused: set[_Source] = set()

    def add_file(self, file: Opened) -> Any:
        """Show a file as layers, and return the first."""
        image, n_channels, axis = file.image, file.n_channels, len(file.axes)
        name = file.name or (image.path.stem if image.path else "image")
        rgb = n_channels == 3 and image.dtype == np.uint8 and not image.channel_names
        settings = {"name": name, "rgb": rgb, "visible": False, **file.scale}
        if rgb:
            views = [(slice(None), file.levels, settings)]
        elif n_channels > MAX_CHANNEL_LAYERS:
            settings["scale"], settings["units"] = (
                (1, *settings["scale"]),
                (None, *settings["units"]),
            )
            views = [(slice(None), [np.moveaxis(x, axis, 0) for x in file.levels], settings)]
        else:
            views = [
                (slice(i, i + 1), [x[..., i] for x in file.levels], settings | each)
                for i, each in enumerate(_channel_settings(name, image.channel_names, n_channels))
            ]
        for channels, levels, own in views:
            limits = None if rgb else file.limits(channels)
            layer = Image(levels if levels[1:] else levels[0], contrast_limits=limits, **own)
            self._follow(
                _Source(layer, self._free(name, file), _resolved(image.path), file, channels)
            )
            layers = self._viewer.layers
            layers.insert(
                next((i for i, x in enumerate(layers) if is_overlay(x)), len(layers)), layer
            )
        return self._sources[-len(views)].layer

    def set_first_axis(self, group: Group, letter: str) -> None:
        for source in self._sources:
            source.first_axis = letter if source.layer in group.layers else source.first_axis

    def scan(self, reading: Reading, complain: Callable[[str], None]) -> list[Group]:
        """A picture stays the same object for as long as its pixels and scale do."""
        layers = [x for x in self._viewer.layers if isinstance(x, Image) and not is_overlay(x)]
        self._sources = [source for source in self._sources if source.layer in layers]
        for layer in layers:
            if all(source.layer is not layer for source in self._sources):
                self._follow(
                    _Source(layer, self._free(layer.name, None), _resolved(layer.source.path))
                )
        groups, pictures = [], {}
        for members in self._grouped(complain):
            first = members[0]
            state = (
                *((x, x.n_edits, x.axes) for x in members),
                *first.layer.scale,
                *first.layer.units,
                reading,
            )
            picture = pictures[state] = self._pictures.get(state) or reading.applied_to(
                _picture(members)
            )
            letter = first.axes[0] if "C" in first.choices else picture.axes[0]
            groups.append(Group(picture, [x.layer for x in members], letter, first.choices))
        self._pictures = pictures
        return groups

    def _free(self, name: str, file: Opened | None) -> str:
        taken = {x.name for x in self._sources if file is None or x.file is not file}
        return next(x for i in count(1) if (x := name if i == 1 else f"{name} ({i})") not in taken)

    def _follow(self, source: _Source) -> None:
        self._sources.append(source)
        events = source.layer.events
        for name in _EVENTS:
            getattr(events, name).connect(self._on_setting)
        events.data.connect(self._on_data)
        events.visible.connect(self._on_visible)

    def _on_setting(self, _: Any) -> None:
        self._changed()

    def _on_data(self, event: Any) -> None:
        for source in self._sources:
            if source.layer is event.source:
                source.n_edits, source.file = source.n_edits + 1, None
        self._changed()

    def _on_visible(self, event: Any) -> None:
        if event.source.visible:
            self._shown(event.source)

    def _grouped(self, complain: Callable[[str], None]) -> list[list[_Source]]:
        n_layers = Counter(source.path for source in self._sources)
        groups: list[list[_Source]] = []
        for source in self._sources:
            try:
                axes = source.axes
            except ValueError as error:
                if source not in self._refused:
                    complain(str(error))
                self._refused.add(source)
                continue
            for group in reversed(groups):
                other = group[0]
                related = (
                    other.path == source.path or n_layers[other.path] == n_layers[source.path] == 1
                )
                if related and len(axes) == len(other.axes) and _is_channel_of(source, other):
                    group.append(source)
                    break
            else:
                groups.append([source])
        return groups


def _is_channel_of(source: _Source, first: _Source) -> bool:
    """napari itself adds a channel to the one beneath by blending it additively."""
    if source.file or first.file:
        return source.file is first.file
    one, other = source.layer, first.layer
    return (
        one.blending == "additive"
        and not (one.rgb or other.rgb)
        and source.data.shape == first.data.shape
        and np.array_equal(one.extent.world, other.extent.world)
    )


def _channel_settings(name: str, names: Any, n_channels: int) -> Iterator[dict[str, Any]]:
    colors = ["magenta", "green", "cyan", "yellow", "blue", "red", "bop orange", "bop purple"]
    for i in range(n_channels):
        own = {"name": f"{name} {names[i] if names else f'channel {i + 1}'}", "colormap": colors[i]}
        yield {} if n_channels == 1 else own | {"blending": "additive" if i else "translucent"}


def _picture(members: list[_Source]) -> Picture:
    first = members[0]
    layer, axes, file = first.layer, first.axes.lstrip("C"), first.file
    shape = tuple(map(int, first.data.shape[: layer.ndim][-len(axes) :]))
    path = first.path if all(x.path == first.path for x in members) else None
    names = file and file.image.channel_names
    down, across = (geometry.in_metres(layer, axis) for axis in (-2, -1))
    step = geometry.in_metres(layer, -3) if "Z" in axes else None
    # A scale of ones says nothing, and the model then judges the spacing from the pixels.
    bare_scale = "Z" in axes and not (step or across) and (layer.scale[-3:] != 1).any()
    return Picture(
        Key(first.name, shape, path),
        axes,
        partial(_read_all, [member.reader() for member in members]),
        tuple(name for member in members for name in names[member.channels]) if names else None,
        (down, across) if down and across else None,
        step,
        tuple(np.abs(layer.scale[-3:]).tolist()) if bare_scale else None,
        file.image if file and not file.is_copy else None,
        first.file_axes,
    )
