"""The project file, which is an ``.npz`` without pickles, whatever its suffix.

``header`` is JSON that lists the classes, images, settings and check points. The other arrays are:

- ``3,…,256,512``: a tile of the strokes of image 3, from that pixel on.
- ``traces/3,…``: the same of its traced contours.
- ``map/3``: the labels that the check points were drawn from.
- ``pixels/3`` and ``missing/3``: an image that its file would not give again.
- Those of `io.model_to_arrays`.

Format 1, the strokes file, has only the classes, the images' names and paths, and the strokes.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from ... import io
from . import boxes
from .check import Check
from .learning import Model
from .painting import NUMBERS, Painting
from .picture import Key, Picture
from .settings import Settings
from .strokes import Strokes

SUFFIX = ".hmtseg"
SUFFIXES = (SUFFIX, ".npz")
FORMAT = 2
Arrays = Mapping[str, np.ndarray]
Json = dict[str, Any]


class Entry(NamedTuple):
    """An image, and how it was taken. Of one that was closed, only the key is known."""

    key: Key
    axes: str | None = None
    file_axes: str | None = None
    channel_names: Sequence[str] | None = None
    pixel_size: Sequence[float] | None = None
    slice_step: float | None = None
    spacing: Sequence[float] | None = None
    pixels: np.ndarray | None = None

    @classmethod
    def of(cls, picture: Picture, with_pixels: bool = False) -> "Entry":
        plain = picture.plain or picture
        pixels = plain.read(boxes.whole(plain.shape)) if with_pixels else None
        return cls(**{name: getattr(plain, name) for name in ("key", *_DESCRIBED)}, pixels=pixels)


_DESCRIBED = Entry._fields[1:-1]


class Saved(NamedTuple):
    """All that a project file holds."""

    painting: Painting
    images: Sequence[Entry] = ()
    settings: Settings | None = None  # format 1 has none
    model: Model | None = None
    is_learned: bool = False  # whether the model is that of the strokes as they are
    origin: Path | None = None  # the project that a backup is of

    @property
    def open_images(self) -> list[Entry]:
        """Format 1 does not tell them from those that had been closed."""
        return [entry for entry in self.images if entry.axes or self.settings is None]


def save_project(path: Path, saved: Saved) -> str:
    """Returns why the model was left out, if it was. That must not cost the strokes."""
    painting, model, folder, problem = saved.painting, saved.model, path.parent, ""
    entries = {x.key: x for x in saved.images}
    entries |= {key: Entry(key) for key in painting.keys if key not in entries}
    indices = {key: index for index, key in enumerate(entries)}
    settings = saved.settings or Settings()
    header: Json = {
        "format": FORMAT,
        "classes": [{"number": n, **each._asdict()} for n, each in painting.classes.items()],
        "images": [
            {"name": key.name, "shape": key.shape, "paths": _paths(key.path, folder)}
            | {name: getattr(entry, name) for name in _DESCRIBED}
            for key, entry in entries.items()
        ],
        "settings": settings._asdict() | {"region": _paths(settings.region, folder)},
        "origin": saved.origin and str(saved.origin.resolve()),
    }
    arrays = {
        prefix + ",".join(map(str, (indices[key], *first))): tile
        for prefix, layer in [("", painting.strokes), ("traces/", painting.traces)]
        for key, strokes in layer.items()
        for first, tile in strokes.tiles.items()
    }
    for index, pixels in enumerate(entry.pixels for entry in entries.values()):
        if pixels is not None:
            arrays[f"pixels/{index}"] = np.ma.getdata(pixels)
            arrays[f"missing/{index}"] = np.asarray(np.ma.getmask(pixels))
    if check := painting.check:
        header["check"] = vars(check) | {"maps": [indices[key] for key in check.maps]}
        arrays |= {f"map/{indices[key]}": labels for key, labels in check.maps.items()}
    if model:
        try:
            arrays |= io.model_to_arrays(model.segmenter)
            header["model"] = {
                "numbers": model.numbers,
                "is_loaded": not model.sources,
                "is_learned": saved.is_learned,
            }
        except ValueError as error:
            problem = str(error)
    io.write_arrays(path, {"header": np.array(json.dumps(header)), **arrays})
    return problem


def _paths(file: Path | None, folder: Path) -> list[str]:
    """Relative first, so that a folder of images and their project can be moved or copied."""
    if file is None:
        return []
    with suppress(ValueError):  # Windows has no way from one drive to another
        return [Path(os.path.relpath(file, folder.resolve())).as_posix(), str(file)]
    return [str(file)]


def _found(listed: Sequence[str], folder: Path) -> Path | None:
    paths = [(folder / path).resolve() for path in listed]
    return next((path for path in paths if path.exists()), paths[-1] if paths else None)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Json, list[Key], Arrays]]:
    with io.open_arrays(path, "a project") as arrays:
        header = json.loads(arrays["header"].item())
        if header["format"] > FORMAT:
            raise ValueError("It is from a later release. Upgrade hmtseg-sklearn to open it.")
        keys = [
            Key(str(x["name"]), tuple(map(int, x["shape"])), _found(x["paths"], path.parent))
            for x in header["images"]
        ]
        yield header, keys, arrays


def _origin(header: Json) -> Path | None:
    return Path(header["origin"]) if header.get("origin") else None


def read_listing(path: Path) -> tuple[list[Key], Path | None]:
    """A file's images, and the project that it is a backup of."""
    with _opened(path) as (header, keys, _):
        return keys, _origin(header)


def load_project(path: Path, with_model: bool = True) -> Saved:
    with _opened(path) as (header, keys, arrays):
        classes = _classes(header["classes"]).classes
        strokes, traces = (_strokes(arrays, prefix, keys) for prefix in ("", "traces/"))
        check = _check(header["check"], keys, arrays) if "check" in header else None
        used = [x.numbers for x in (*strokes.values(), check) if x]
        about, model = header.get("model") if with_model else None, None
        if about:
            sources = () if about["is_loaded"] else tuple(strokes or keys)
            model = Model(io.model_from_arrays(arrays), tuple(about["numbers"]), sources)
            used.append(set(model.numbers))
            if len(model.numbers) != len(model.segmenter.classes_):
                raise ValueError("Its model has other classes than it lists.")
        if not all(numbers <= set(classes) for numbers in used):
            raise ValueError("It has strokes or labels of classes that it does not list.")
        return Saved(
            Painting(classes, strokes, traces, check),
            [
                _entry(*image, arrays)
                for image in zip(keys, header["images"], range(len(keys)), strict=True)
            ],
            _settings(header["settings"], path.parent) if "settings" in header else None,
            model,
            bool(about and about["is_learned"]),
            _origin(header),
        )


def _classes(listed: list[Json]) -> Painting:
    painting = Painting()
    for entry in listed:
        red, green, blue = bytes(entry["color"])
        number = NUMBERS[NUMBERS.index(entry["number"])]
        painting = painting.with_class(number, str(entry["name"]), (red, green, blue))
    return painting.weighted({x["number"]: float(x.get("weight", 1)) for x in listed})


def _strokes(arrays: Arrays, prefix: str, keys: list[Key]) -> dict[Key, Strokes]:
    tiles: list[dict[tuple[int, ...], np.ndarray]] = [{} for _ in keys]
    for name in arrays:
        if name.startswith(prefix) and (place := name.removeprefix(prefix))[:1].isdecimal():
            index, *first = map(int, place.split(","))
            tiles[index][tuple(first)] = arrays[name].astype(np.uint8)
    strokes = {key: Strokes(key.shape, x) for key, x in zip(keys, tiles, strict=True) if x}
    for each in strokes.values():
        if not all(boxes.contains(boxes.whole(each.shape), box) for box, _ in each.painted()):
            raise ValueError("Its strokes do not fit its images.")
    return strokes


def _entry(key: Key, described: Json, index: int, arrays: Arrays) -> Entry:
    entry = Entry(key, *map(described.get, _DESCRIBED))
    if f"pixels/{index}" not in arrays:
        return entry
    pixels, missing = arrays[f"pixels/{index}"], arrays[f"missing/{index}"]
    return entry._replace(pixels=np.ma.masked_array(pixels, missing) if missing.any() else pixels)


def _check(about: Json, keys: list[Key], arrays: Arrays) -> Check:
    maps = {keys[i]: arrays[f"map/{i}"].reshape(keys[i].shape) for i in about["maps"]}
    points, answers = tuple(map(tuple, about["points"])), tuple(about["answers"])
    return Check(maps, int(about["ndim"]), str(about["region"]), points, answers[: len(points)])


def _settings(given: Json, folder: Path) -> Settings:
    """A setting that the file is too old to have keeps its default."""
    settings = Settings(**given)._replace(region=_found(given["region"], folder))
    for name, kinds in get_type_hints(Settings).items():
        if not isinstance(getattr(settings, name), kinds):
            raise ValueError(f"Its setting {name} is {given[name]!r}.")
    return settings
