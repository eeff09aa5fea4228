"""Writing polylines with their measurements, for a GIS or for QuPath."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from .. import measure
from .._contours.render import as_paths
from ._image import Image, as_like
from ._reading import File
from ._tables import Table
from ._vectors import coordinates, in_degrees, placed, put_layer
from ._writers import drafted

LAYER = "lines"


def write_lines(
    path: File, lines: Any, like: Any = None, *, unit: str | None = None, overwrite: bool = False
) -> None:
    """Write a feature for each polyline, with its row of `measure.line_table`.

    Parameters
    ----------
    path : path
        A ``.gpkg`` or a ``.geojson``, as in `write_polygons`.
    lines : list of arrays of shape (n, 2 to 4)
        One image's polylines, as `GHMTContourExtractor` gives them.
    like : Image, optional
        The image, for its pixel size or its place on the map.
    unit : str, optional
        As in `measure.line_table`.
    overwrite : bool, default=False
    """
    paths, image = as_paths(lines), as_like(like)
    table = measure.line_table(paths, image, unit=unit)
    with drafted(path, (".gpkg", ".geojson"), image, overwrite) as draft:
        put_lines(draft, paths, table, image or Image(np.zeros((1, 1))))


def put_lines(path: Path, lines: list[np.ndarray], table: Table, like: Image) -> None:
    points = [line[:, 1::-1] + 0.5 for line in lines]  # from the image's corner
    if path.suffix.lower() == ".gpkg":
        put_layer(path, LAYER, "LineString", lambda rows: _as_wkb(points[rows], like), table, like)
        return
    features = []
    columns = {name: np.asarray(column).tolist() for name, column in table.items()}
    for index, own in enumerate(points):
        # JSON has no NaN.
        row = {name: x[index] for name, x in columns.items() if x[index] == x[index]}
        row |= {} if like.transform else {"objectType": "annotation"}
        geometry = in_degrees({"type": "LineString", "coordinates": coordinates(own, like)}, like)
        features.append({"type": "Feature", "geometry": geometry, "properties": row})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8")


def _as_wkb(lines: list[np.ndarray], like: Image) -> np.ndarray:
    import shapely

    points = placed(np.concatenate([np.empty((0, 2)), *lines]), like)
    owners = np.repeat(np.arange(len(lines)), [len(line) for line in lines] or 0)
    return shapely.to_wkb(shapely.linestrings(points, indices=owners))
