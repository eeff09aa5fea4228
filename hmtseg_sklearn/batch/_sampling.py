"""``hmtseg sample`` and ``hmtseg areas``: from label images to points, and back to true areas."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .. import measure
from .._validation.wording import naming
from ..io._folders import check_outputs
from ..io._image import is_placed
from ..io._paths import as_paths, some
from ..io._reading import File
from ..io._tables import Table, write_table
from ..io._writers import drafted
from ..measure._ground import to_map
from ._label_files import LabelFiles, LabelMap, open_label_files
from ._point_files import SUFFIXES, Row, put_points, read_points

NO_ANSWER = ("", "-1", "-", "?", "na", "n/a", "#n/a", "nan", "null")
DIGITS = 6  # that are written of an estimate
_WHOLE_NUMBER = re.compile(r"(-?\d+)([.,]0+)?")


def sample_files(
    labels: Any,
    path: File,
    *,
    n_points: int = 200,
    random_state: Any = None,
    overwrite: bool = False,
) -> Table:
    """Write the points of `measure.sample_points` for label images, as ``hmtseg sample`` does.

    Parameters
    ----------
    labels : path, or sequence of paths
        Label images, or folders of them, such as that of `segment_files`. Large ones are streamed.
    path : path
        A ``.csv``, or a ``.gpkg``, which needs the ``geo`` extra.
    n_points, random_state
        As in `measure.sample_points`.
    overwrite : bool, default=False

    Returns
    -------
    dict of ndarray
        What was written: ``point``, ``image``, any ``frame`` and ``slice``, ``row``, ``column``,
        ``x``, ``y``, an empty ``reference``, and ``maps``, which is a checksum of the label images.
    """
    with open_label_files(labels) as found, drafted(path, SUFFIXES, None, overwrite) as draft:
        maps, in_one_layer = found.maps, draft.suffix.lower() == ".gpkg"
        if in_one_layer:
            _check_one_layer(maps)
        with naming([x.name for x in maps]):
            points = measure.sample_points(
                [x.labels for x in maps],
                n_points,
                like=[x.like for x in maps],
                random_state=random_state,
            )
        own = [maps[index] for index in points.pop("image")]
        table = {"point": points.pop("point"), "image": np.array([x.name for x in own])}
        if any(x.frame is not None for x in maps):
            table["frame"] = np.array([x.frame or 0 for x in own])
        places = zip(own, points["row"] + 0.5, points["column"] + 0.5, strict=True)
        x, y = np.transpose([_position(*place, maps[0], in_one_layer) for place in places])
        table |= points | {"x": x, "y": y, "reference": np.full(len(own), "")}
        table["maps"] = np.full(len(own), found.fingerprint())
        put_points(draft, table, maps[0].like.crs)
    return table


def _check_one_layer(maps: list[LabelMap]) -> None:
    kinds = {(bool(x.like.crs), bool(x.like.transform)) for x in maps}
    if len(kinds) > 1 or any(is_placed(x.like) and not x.like.transform for x in maps):
        raise ValueError(
            "Some of the label images have no place on the map, so a GeoPackage would not lie on "
            "them. Write the points to a .csv."
        )


def _position(
    own: LabelMap, row: float, column: float, first: LabelMap, in_one_layer: bool
) -> tuple[float, float]:
    """On the image's own map, or in pixels. A layer has the CRS of the first."""
    from rasterio import warp

    if not own.like.transform:
        return column, -row if in_one_layer else row  # a GIS draws such an image below the x axis
    x, y = to_map(own.like.transform, row, column)
    if in_one_layer and own.like.crs != first.like.crs:
        [x], [y] = warp.transform(own.like.crs, first.like.crs, [x], [y])
    return x, y


def estimate_files(
    labels: Any, points: Any, path: File | None = None, *, overwrite: bool = False, **options: Any
) -> Table:
    """`measure.estimate_areas` for the points of `sample_files`, as ``hmtseg areas`` gives it.

    Parameters
    ----------
    labels : path, or sequence of paths
        As they were in `sample_files`.
    points : path, or sequence of paths
        With each point's true class, by name or number, under ``reference``.
    path : path, optional
        A ``.csv`` file for the table.
    overwrite : bool, default=False
    **options
        ``unit``, ``confidence`` and ``width``, as in `measure.estimate_areas`.

    Returns
    -------
    dict of ndarray
        Classes that have names go by them.
    """
    files = as_paths(points)
    check_outputs([Path(path)] if path else [], files, overwrite)
    rows = [row for file in files for row in read_points(file)]
    with open_label_files(labels) as found, naming([x.name for x in found.maps]):
        if {row.get("maps") for _, row in rows} - {None, "", found.fingerprint()}:
            raise ValueError(
                "These are not the label images that the points were drawn from, and the points "
                "are no fair sample of others. Name the same ones, unchanged, or draw new points."
            )
        names = dict(found.names)
        answered = _places(rows, found.maps) | {"reference": _answers(rows, found, names)}
        table = measure.estimate_areas(
            [x.labels for x in found.maps],
            answered,
            like=[x.like for x in found.maps],
            classes=found.numbers.values(),
            **options,
        )
    known = {*found.numbers.values(), *found.names}
    is_new = [x not in known for x in table["class"].tolist()] & (table["mapped_share"] == 0)
    table["class"] = np.array([names.get(x, x) for x in table["class"].tolist()], object)
    if is_new.any():
        warnings.warn(
            f"The maps have no class {some(table['class'][is_new].tolist())}, so that answer "
            "counts as a class of its own. Correct it if it is mistyped.",
            stacklevel=2,
        )
    if path:
        write_table(path, {name: _rounded(x) for name, x in table.items()}, overwrite=overwrite)
    return table


def _rounded(column: np.ndarray) -> Iterable[Any]:
    return [float(f"{x:.{DIGITS}g}") for x in column] if column.dtype.kind == "f" else column


def _plain(name: str) -> str:
    """A name without the mark that keeps it from being a formula, or its way of writing accents."""
    return unicodedata.normalize("NFC", name.removeprefix("'").strip())


def _places(rows: list[tuple[str, Row]], maps: list[LabelMap]) -> dict[str, list[int]]:
    indices = {(_plain(x.name), x.frame or 0): index for index, x in enumerate(maps)}
    axes = ("slice", "row", "column")[-maps[0].labels.ndim :]
    columns: dict[str, list[int]] = {name: [] for name in ("image", *axes)}
    for where, row in rows:
        name, frame = row.get("image", ""), _index(where, {"frame": "0"} | row, "frame")
        if (_plain(name), frame) not in indices:
            raise ValueError(
                f"{where} is of {name!r}{f', frame {frame}' * ('frame' in row)}, which is not "
                f"among the maps ({some([x.name for x in maps])}). Name the label images as you "
                "did to draw the points."
            )
        columns["image"].append(indices[_plain(name), frame])
        for axis in axes:
            columns[axis].append(_index(where, row, axis))
    return columns


def _index(where: str, row: Row, column: str) -> int:
    if not (number := _WHOLE_NUMBER.fullmatch(row.get(column, ""))):
        raise ValueError(
            f"{where} has {row.get(column, '')!r} as its {column}, which must be a whole number."
        )
    return int(number[1])


def _answers(rows: list[tuple[str, Row]], found: LabelFiles, names: dict[int, str]) -> list[Any]:
    """Each answer as a class's number, or None. A name that is new is added to ``names``."""

    def key(text: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", _plain(text)).casefold().split())

    exact = {_plain(name): number for number, name in names.items()}
    numbers: dict[str, int | None] = dict.fromkeys(NO_ANSWER)
    numbers |= {key(name): number for number, name in names.items()}
    answers: list[Any] = []
    for _, row in rows:
        text = _plain(row["reference"])
        if key(text) not in numbers and (whole := _WHOLE_NUMBER.fullmatch(text)):
            numbers[key(text)] = found.numbers.get(int(whole[1]), int(whole[1]))
        elif key(text) not in numbers:
            numbers[key(text)] = new = 2**62 + len(names)  # past the number of any class
            names[new] = text
        answers.append(exact.get(text, numbers[key(text)]))
    return answers
