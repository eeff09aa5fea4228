"""Arrays whose dimensions have names, as xarray's do. xarray itself is never imported."""

from collections.abc import Iterable
from typing import Any

import numpy as np

_NAMES = {
    "T": ("t", "time"),
    "Z": ("z",),
    "Y": ("y", "lat", "latitude", "row"),
    "X": ("x", "lon", "longitude", "col", "column"),
    "C": ("c", "channel", "channels", "band", "bands", "rgb", "variable", "wavelength"),
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names}


def axis_letters(names: Iterable[Any]) -> str:
    """A letter of TZYXC for each name of a dimension, or Q if it is not known."""
    return "".join(_LETTERS.get(str(name).lower(), "Q") for name in names)


def is_named(array: Any) -> bool:
    """Whether it is a DataArray that names its rows and columns."""
    return hasattr(array, "coords") and {"Y", "X"} <= set(axis_letters(getattr(array, "dims", ())))


def dims_of(array: Any, letters: str) -> list[Any]:
    """Its dimensions of these kinds, in the order of the ``letters``."""
    return [dim for letter in letters for dim in array.dims if axis_letters([dim]) == letter]


def in_order(mask: Any) -> Any:
    """A DataArray of labels with rows and columns last, and no lone band; or anything as it is."""
    if not is_named(mask):
        return mask
    lone = [dim for dim in dims_of(mask, "C") if mask.sizes[dim] == 1]
    return mask.squeeze(lone).transpose(..., *dims_of(mask, "ZYX"))


def masked_values(array: Any) -> np.ndarray:
    """A DataArray's values, masked where they are the no-data value that it declares."""
    values, fill = np.asarray(array), array.attrs.get("_FillValue")
    if fill is None or not (missing := values == fill).any():
        return values
    return np.ma.masked_array(values, missing)


def with_coordinates(result: Any, like: Any, dims: list[Any]) -> Any:
    """A map on the ``dims`` of a DataArray, as one itself. Any further axis is called ``band``."""
    sides = tuple(like.sizes[dim] for dim in dims)
    if np.shape(result)[: len(dims)] != sides or np.ndim(result) > len(dims) + 1:
        return result
    names = [*dims, "band"][: np.ndim(result)]
    coords = {
        name: values
        for name, values in like.coords.items()
        if set(values.dims) <= set(dims) and name not in names[len(dims) :]
    }
    return type(like)(result, coords, names)
