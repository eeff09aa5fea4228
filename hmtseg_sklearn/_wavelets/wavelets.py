"""Wavelets by name, and their transforms over several levels.

A name is ``"haar"``, ``"dtcwt"`` or ``"dtcwt:BIORT:QSHIFT"``. Planes are ``(n_channels, H, W)``,
and levels are listed finest first.
"""

from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np

from .._grid.maps import grid_shape
from .._grid.tiles import round_up
from . import dtcwt, haar
from .stages import Job, run_stages

DEFAULT_LEVELS = 3


def canonical(name: str) -> str:
    """The full name of a wavelet."""
    family, *banks = name.split(":") if isinstance(name, str) else [None]
    if family == "haar" and not banks:
        return "haar"
    if family != "dtcwt" or len(banks) not in (0, 2):
        raise ValueError(f'wavelet must be "haar", "dtcwt" or "dtcwt:BIORT:QSHIFT"; got {name!r}.')
    return dtcwt_name(*banks or (dtcwt.BIORTS[0], dtcwt.QSHIFTS[0]))


def dtcwt_name(biort: str, qshift: str) -> str:
    """The full name of the complex wavelet with these filter banks."""
    for role, bank, known in [("biort", biort, dtcwt.BIORTS), ("qshift", qshift, dtcwt.QSHIFTS)]:
        if not (isinstance(bank, str) and bank in known):
            reason = ", which cannot be inverted" if str(bank).endswith("_bp") else ""
            raise ValueError(
                f"{role} must be one of {', '.join(map(repr, known))}; got {bank!r}{reason}."
            )
    return f"dtcwt:{biort}:{qshift}"


def _banks(wavelet: str, n_levels: int) -> list[str]:
    _, biort, qshift = canonical(wavelet).split(":")
    return [biort if level == 0 else qshift for level in range(n_levels)]


def subband_names(wavelet: str) -> tuple[str, ...]:
    """The subbands of a level, in order."""
    return haar.SUBBANDS if wavelet == "haar" else dtcwt.SUBBANDS


def n_subbands(wavelet: str) -> int:
    """How many subbands a level has."""
    return len(subband_names(wavelet))


def gain(wavelet: str, n_levels: int) -> int:
    """The lowpass of a flat image of ones."""
    return 1 << (n_levels if wavelet == "haar" else n_levels - 1)


def reach(wavelet: str, n_levels: int) -> int:
    """How many pixels beyond its block the coefficients of a node see, at most."""
    if wavelet == "haar":
        return 0
    pixels = 0
    for level, name in enumerate(_banks(wavelet, n_levels)):
        bank = dtcwt.load_bank(name, np.dtype(np.float32))
        samples = max(-bank.offsets.min(), bank.offsets.max() + 1 - bank.step)
        pixels += int(samples) << max(level - 1, 0)
    return pixels


def tree_details(planes: np.ndarray, wavelet: str, n_levels: int) -> list[np.ndarray]:
    """The real details of each level, on the quadtree's grid.

    Each is ``(n_subbands, n_parts * n_channels, h, w)``, and node ``(i, j)`` of a level belongs
    to the block at ``(i, j) * 2**level``. The parts of a complex wavelet are real, then imaginary.
    """
    if wavelet == "haar":
        return haar.decompose(planes, n_levels, planes.dtype)[0]
    return [details for details, _ in complex_tree(planes, wavelet, 1, n_levels)]


def complex_tree(
    planes: np.ndarray, wavelet: str, finest: int, coarsest: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The `tree_details` of a range of complex levels, each with its lowpass: 2×2 to a node."""
    n_channels, height, width = planes.shape
    # Padding each level on both sides, as `decompose` does, would shift the grid.
    padding = [(0, round_up(side, 1 << coarsest) - side) for side in (height, width)]
    if padding != [(0, 0), (0, 0)]:
        planes = np.pad(planes, [(0, 0), *padding], mode="symmetric")
    for level, name in enumerate(_banks(wavelet, coarsest), 1):
        h, w = grid_shape((height, width), level) if level >= finest else (0, 0)
        details = np.empty((6, 2, n_channels, h, w), planes.dtype)
        jobs, planes = dtcwt.analysis(np.require(planes, requirements=["C", "W"]), name, details)
        for job in jobs:
            job()
        if level >= finest:
            yield details.reshape(6, 2 * n_channels, h, w), planes[:, : 2 * h, : 2 * w]


def decompose(
    planes: np.ndarray, wavelet: str, n_levels: int, n_jobs: int | None = None
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each level's details ``(n_subbands, n_channels, h, w)``, and the lowpass planes.

    The precision is single where that holds the pixels exactly, and otherwise double.
    """
    dtype = np.dtype(np.float32 if np.can_cast(planes.dtype, np.float32) else np.float64)
    if wavelet == "haar":
        return haar.decompose(planes, n_levels, dtype, n_jobs)
    planes = np.require(planes, dtype, ["C", "W"])
    shapes = [(6, len(planes), *grid_shape(planes.shape[1:], k + 1)) for k in range(n_levels)]
    # One large block takes huge pages, and is reused by the allocator, where several do not.
    ends = np.cumsum([prod(shape) for shape in shapes])
    parts = np.split(np.empty(ends[-1], np.result_type(dtype, 1j)), ends[:-1])
    levels = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    stages: list[list[Job]] = []
    for level, name in enumerate(_banks(wavelet, n_levels)):
        height, width = (side * (4 if level else 2) for side in shapes[level][2:])
        if (height, width) != planes.shape[1:]:
            padded = np.empty((len(planes), height, width), dtype)
            stages.append([partial(_pad_into, padded, planes)])
            planes = padded
        jobs, planes = dtcwt.analysis(planes, name, levels[level])
        stages.append(jobs)
    run_stages(stages, n_jobs)
    return levels, planes


def _pad_into(out: np.ndarray, planes: np.ndarray) -> None:
    """Repeat the edges to fill at most one sample on each side, the bottom and right first."""
    _, height, width = planes.shape
    top, left = (out.shape[1] - height) // 2, (out.shape[2] - width) // 2
    rows = out[:, top : top + height]
    rows[..., left : left + width] = planes
    rows[..., :left], rows[..., left + width :] = planes[..., :1], planes[..., -1:]
    out[:, :top], out[:, top + height :] = rows[:, :1], rows[:, -1:]


def reconstruct(
    levels: list[np.ndarray], planes: np.ndarray, wavelet: str, shape: tuple[int, ...]
) -> np.ndarray:
    """Invert `decompose`, to planes of the image's ``shape``."""
    for level, details in reversed(list(enumerate(levels))):
        height, width = details.shape[2:]
        if wavelet == "haar":
            planes = haar.synthesise(details, planes[:, :height, :width])
        else:
            top, left = (planes.shape[1] - 2 * height) // 2, (planes.shape[2] - 2 * width) // 2
            planes = planes[:, top : top + 2 * height, left : left + 2 * width]
            planes = dtcwt.synthesise(details, planes, _banks(wavelet, len(levels))[level])
    return planes[:, : shape[0], : shape[1]]
