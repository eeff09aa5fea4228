"""Which axis of a file's array is which: T (time), Z, Y, X, C (channels), or Q if it is unknown."""

from collections.abc import Callable
from typing import Any

from .._validation.wording import setting
from ._image import Image
from ._raster import Refused

Shape = tuple[int, ...]
Naming = Callable[[Shape, str], str]  # from an array's shape and its file's letters to ours
FEW_BANDS = 32


def check_axes(axes: Any) -> str | None:
    """A user's letters, in upper case."""
    if axes is None:
        return None
    letters = axes.upper().replace("S", "C") if isinstance(axes, str) else ""
    if not {"Y", "X"} <= set(letters) <= set("TZYXC") or len(set(letters)) < len(letters):
        raise ValueError(
            f"{setting('axes')} must name each axis once, by Y, X and any of T (time), Z and C "
            f"(channels), such as ZYX or TCYX; got {axes!r}."
        )
    return letters


def is_volume(axes: str | None) -> bool:
    """Whether a user's letters are those of one volume, which a folder of slices can be."""
    letters = check_axes(axes) or ""
    return "Z" in letters and "T" not in letters


def _ours(stored: str) -> str:
    return "".join(axis if axis in "TZYXC" else "Q" for axis in stored.replace("S", "C"))


def _long(shape: Shape, axes: str) -> list[int]:
    """The places of the axes that count, which those of length 1 do not."""
    return [i for i, axis in enumerate(axes) if shape[i] > 1 or axis in "YX"]


def _letters(shape: Shape, axes: str) -> str:
    return "".join(axes[i] for i in _long(shape, axes))


def _has_bands_last(shape: Shape, stored: str, n_channels: int | None = None) -> bool:
    """Whether three axes without names are ``(H, W, C)``, as NumPy users save an image."""
    if stored != "QYX":
        return False
    n_bands, side = shape[2], min(shape[:2])
    # More bands than a few could as well be the columns of a volume.
    return n_bands <= FEW_BANDS < side or n_bands <= 4 or n_bands == n_channels


def _renamed(shape: Shape, axes: str, given: str) -> str | None:
    """``given`` may leave out axes of length 1, and the channels that the file names."""
    long = _long(shape, axes)
    for places in (range(len(axes)), long, [i for i in long if axes[i] != "C"]):
        if len(places) == len(given):
            names = dict(zip(places, given, strict=True))
            new = "".join(names.get(i, "C" if shape[i] > 1 else "Q") for i in range(len(axes)))
            # Rows and columns are only a guess where the file names nothing else.
            moved = any(new.index(axis) != axes.index(axis) for axis in "YX")
            if not moved or ("Q" in axes and "C" not in axes):
                return new
    return None


def of_image(
    shape: Shape, stored: str, given: str | None = None, n_channels: int | None = None
) -> str:
    """An image's axes: as ``given``, or else as its file says. ``n_channels`` is a model's."""
    axes = _ours(stored)
    if given and (new := _renamed(shape, axes, given)):
        return new
    axes = "YXC" if _has_bands_last(shape, stored, n_channels) else axes
    letters = _letters(shape, axes)
    if given and not set(letters) <= set("YXC"):  # plain images may share a batch with stacks
        raise Refused(
            f"holds several pages or planes (shape {shape}), which {setting('axes', given)} does "
            "not fit. Give a letter for each of those axes, in their order."
        )
    if "Q" in letters:
        volume, series = (letters.replace("Q", axis, 1).replace("Q", "C") for axis in "ZT")
        advice = (
            f"{setting('axes', volume)} for a volume, or {setting('axes', series)} for a series"
        )
        if stored == "QYX":
            advice += f", or {setting('axes', 'YXC')} for one image with its bands last"
        if len(set(volume)) < len(volume) or len(set(series)) < len(series):
            advice = f"{setting('axes')} with a letter of TZCYX for each axis"
        raise Refused(
            f"holds several pages or planes (shape {shape}), and does not say what they are. "
            f"Pass {advice}. C names channels."
        )
    return axes


def of_mask(shape: Shape, stored: str, like: Image | None = None) -> str:
    """A mask's axes: those of its image if it has that shape, whatever its file calls them."""
    axes = _ours(stored)
    letters, sides = _letters(shape, axes), tuple(shape[i] for i in _long(shape, axes))
    if like is not None and set(letters) - {"C"} != set(like.grid_axes):
        for own, wanted in [(like.grid_axes, sides), (f"{like.grid_axes}C", sides[:-1])]:
            if wanted == like.grid_shape and (new := _renamed(shape, axes, own)):
                return new
    if _has_bands_last(shape, stored):
        return "YXC"
    free = [axis for axis in "TZ" if axis not in letters]
    names = [
        x if x != "Q" or n == 1 or not free else free.pop()
        for x, n in zip(axes[::-1], shape[::-1], strict=True)
    ]
    return "".join(names[::-1])


def grid_axes(shape: Shape, axes: str) -> str:
    """The axes of an array's label map: ``YX``, after any ``T`` and ``Z``."""
    letters = _letters(shape, axes)
    if "Q" in letters or len(set(letters)) < len(letters):
        raise Refused(
            f"holds pages or planes along more axes than time, depth and channels (shape {shape}). "
            "Save each position or the like as a file of its own."
        )
    return "".join(axis for axis in "TZYX" if axis in letters)
