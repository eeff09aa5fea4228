"""Drawing the points at which a user checks a batch of maps."""

from typing import Any

import numpy as np

from .._validation.parameters import check_number, generator
from .._validation.wording import setting
from ._strata import ALLOCATION_POWER, Strata

MAX_POINTS = 100_000
MIN_POINTS = 2  # in a stratum, for it to have a variance


def sample_points(
    maps: Any,
    n_points: int = 200,
    *,
    like: Any = None,
    ignore_label: Any = "auto",
    random_state: Any = None,
) -> dict[str, np.ndarray]:
    """Draw a random sample of pixels, stratified by mapped class, for `estimate_areas`.

    Rare classes get more than their share of the points. Within a class, a pixel's chance is in
    proportion to its area. Missing pixels are never drawn, and no pixel is drawn twice.

    Parameters
    ----------
    maps : sequence of arrays of shape (H, W), or of (D, H, W)
        They are read once, in parts, so they may be Zarr or Dask arrays larger than memory.
    n_points : int, default=200
        Over all the maps.
    like : sequence of io.Image, optional
        The images, for their pixel sizes or places on the map, and their missing pixels.
    ignore_label : label, "auto" or None, default="auto"
        A label that marks missing pixels, as -1 and ``""`` do unless it is None.
    random_state : int, Generator or None

    Returns
    -------
    dict of ndarray
        ``point`` (from 1), ``image`` (an index into ``maps``), ``slice`` in volumes, ``row`` and
        ``column``. The order is random, so that it tells nothing of the mapped class.

    Examples
    --------
    >>> labels = np.repeat([0, 1], [90, 10]).reshape(10, 10)
    >>> points = sample_points([labels], n_points=20, random_state=0)
    >>> np.bincount(labels[points["row"], points["column"]]).tolist()
    [16, 4]
    """
    check_number("n_points", n_points, 1, MAX_POINTS, whole=True)
    rng, strata = generator(random_state), Strata(maps, like, None, ignore_label)
    candidates = _draw(strata, n_points, rng)
    areas = np.array([strata.areas[label] for label in candidates])
    counts = _allocate(n_points, areas, np.array([len(x) for x in candidates.values()]))
    chosen = [places[:n] for places, n in zip(candidates.values(), counts, strict=True)]
    places = rng.permutation(np.concatenate(chosen))
    columns = dict(zip(("image", *strata.axes), places.T.copy(), strict=True))
    return {"point": np.arange(1, len(places) + 1), **columns}


def _draw(strata: Strata, n_points: int, rng: np.random.Generator) -> dict[Any, np.ndarray]:
    """Up to ``n_points`` places in each class, of which any first few are a sample too.

    Each pixel waits for an exponential time, whose rate is its area, and the earliest are drawn.
    So one pass is enough, although the classes' areas are known only after it.
    """
    times: dict[Any, np.ndarray] = {}
    places: dict[Any, np.ndarray] = {}
    for part in strata.scan():
        waits = rng.standard_exponential(part.codes.shape)
        waits /= strata.scales[part.image].pixel_areas(part.window)
        for code, label in enumerate(part.classes, 1):
            earlier = times.get(label, np.empty(0))
            deadline = earlier[-1] if len(earlier) == n_points else np.inf
            found = np.flatnonzero((part.codes == code) & (waits < deadline))
            if len(found) > n_points:
                found = found[np.argpartition(waits.flat[found], n_points)[:n_points]]
            indices = np.transpose(np.unravel_index(found, waits.shape)) + part.corner
            new = np.insert(indices, 0, part.image, axis=1)
            both = np.append(earlier, waits.flat[found])
            first = np.argsort(both)[:n_points]
            times[label] = both[first]
            places[label] = np.concatenate([places.get(label, new[:0]), new])[first]
    return places


def _allocate(n_points: int, areas: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Deal the points one by one, each to the stratum that is furthest behind its due."""
    counts = np.minimum(available, MIN_POINTS)
    if counts.sum() > n_points:
        raise ValueError(
            f"The maps have {len(areas)} class(es), so {setting('n_points')} must be at least "
            f"{counts.sum()}; got {n_points}."
        )
    dues = areas**ALLOCATION_POWER
    for _ in range(min(n_points, available.sum()) - counts.sum()):
        counts[np.argmax(dues / (counts + 0.5) * (counts < available))] += 1
    return counts
