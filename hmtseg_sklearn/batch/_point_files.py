"""Points as a CSV table or a GeoPackage, which a user fills in and hands back."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.extras import naming_extras
from ..io._paths import check_exists
from ..io._raster import reading
from ..io._tables import Table, open_csv, write_rows
from ..io._vectors import put_features

SUFFIXES = (".csv", ".gpkg")
LAYER = "points"
NEEDED = ("image", "row", "column", "reference")
DELIMITERS = ",;\t"  # a spreadsheet saves with that of its country
Row = dict[str, str]


def put_points(path: Path, table: Table, crs: Any) -> None:
    """A GeoPackage has each point at its ``x`` and ``y``."""
    if path.suffix.lower() == ".csv":
        with open_csv(path, "w") as file:
            write_rows(file, [table])
        return
    fields = {name: np.asarray(x) for name, x in table.items() if name not in ("x", "y")}
    with naming_extras():
        import shapely

        points = shapely.to_wkb(shapely.points(table["x"], table["y"]))
        put_features(path, LAYER, "Point", lambda rows: points[rows], fields, crs)


def read_points(path: Path) -> list[tuple[str, Row]]:
    """Each point's cells as text, under names in lower case, after what a message calls it."""
    check_exists(path)
    if path.suffix.lower() not in (*SUFFIXES, ".tsv", ".txt"):
        raise ValueError(f"{path} is not a .csv or a .gpkg. Save the points as one of those.")
    is_table = path.suffix.lower() != ".gpkg"
    with reading(path, "a table in UTF-8" if is_table else "a GeoPackage"):
        tables = list(_of_table(path) if is_table else _of_geopackage(path))
    for table in tables:
        lines = ([_text(cell) for cell in line] for line in table)
        numbered = enumerate(lines, 1 if is_table else 0)
        for _, line in numbered:  # past any title
            header = [name.casefold() for name in line]
            if all(header.count(name) == 1 for name in NEEDED):
                noun = "line" if is_table else "feature"
                rows = [(n, dict(zip(header, cells, strict=False))) for n, cells in numbered]
                return [(f"{path}, {noun} {n}", row) for n, row in rows if row.get("reference")]
    raise ValueError(
        f"{path} must have the columns {', '.join(NEEDED)}, once each. Fill in the file that "
        "'hmtseg sample' wrote."
    )


def _of_table(path: Path) -> Iterator[list[Any]]:
    for delimiter in DELIMITERS:
        with path.open(newline="", encoding="utf-8-sig") as file:
            yield list(csv.reader(file, delimiter=delimiter, skipinitialspace=True))


def _of_geopackage(path: Path) -> Iterator[list[Any]]:
    import pyogrio

    with path.open("rb") as file:
        if file.read(6) != b"SQLite":  # GDAL goes by content, and some formats lead it to URLs
            raise ValueError("it is another kind of file")
    for layer, _ in pyogrio.list_layers(path.absolute()):
        meta, _, _, columns = pyogrio.raw.read(path.absolute(), layer=layer, read_geometry=False)
        yield [meta["fields"], *zip(*columns, strict=True)]


def _text(cell: Any) -> str:
    return "" if cell is None or cell != cell else str(cell).strip()
