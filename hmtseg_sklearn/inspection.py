"""Finding out what a fitted model relies on."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import Bunch

from ._grid.missing import missing_pixels
from ._grid.tiles import split
from ._validation.acquisition import conform, learn_acquisition
from ._validation.images import Acquisition, Batch, FromFile, check_images
from ._validation.parameters import check_number, generator
from ._validation.warnings import NoveltyWarning
from ._validation.wrappers import input_step, split_model
from ._wavelets.base_transformers import sample_batch
from ._wavelets.pyramid import Pyramid

__all__ = ["channel_importance"]

# Wide enough to keep a texture, and narrow enough that an image holds many of them.
SQUARE, SMALL_SQUARE = 32, 16
LEAST_SQUARES = 64  # with fewer, the scores would vary by chance more than by channel
MAX_REPEATS = 1000
STRIP_VALUES = 2**20  # that are altered at once, which bounds the memory


def channel_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    groups: Mapping[str, Sequence[int | str]] | None = None,
    n_repeats: int = 3,
    random_state: Any = 0,
) -> Bunch:
    """What a fitted model's score loses without each channel, and gains from that channel alone.

    To hide a channel, the part of it that the others predict, by linear regression, is kept, and
    the rest is taken from random squares elsewhere in ``X``. The channel then tells nothing of its
    own, and the image still looks like one that the model knows. Blanking or plainly shuffling it
    would make colours that never occur, and so blame channels that merely resemble others.

    Two channels that tell the same thing each lose little, since one stands in for the other.
    ``gains_alone`` shows that they are useful, and ``groups`` hides them together.

    Parameters
    ----------
    model : fitted segmenter, or a pipeline or search that ends in one
        It is neither changed nor fitted again.
    X, y
        Images and their labels, as for ``score``. Held-out ones are best.
    scoring : callable, optional
        Such as `metrics.mean_iou_scorer`. By default, the model's own ``score``.
    groups : dict from a name to a list of channels, optional
        Channels to hide together, by index or by name. By default, each channel by itself.
    n_repeats : int, default=3
        How often the squares are drawn. Each time costs two predictions for each channel.
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    Bunch
        names : list of str
            The groups, or the channels' names, or else ``"channel0"`` and so on.
        importances : ndarray of shape (n_names, n_repeats)
            ``score``, less the score with that channel hidden.
        importances_mean, importances_std : ndarray of shape (n_names,)
        gains_alone : ndarray of shape (n_names, n_repeats)
            The score with all the other channels hidden, less ``chance_score``.
        gains_alone_mean, gains_alone_std : ndarray of shape (n_names,)
        score, chance_score : float
            The score with every channel, and with none.

    Examples
    --------
    >>> from hmtseg_sklearn import BoundaryRefinementSegmenter
    >>> truth = np.repeat([[0, 1]], 64, axis=1).repeat(96, axis=0)
    >>> image = np.random.default_rng(0).normal(size=(96, 128, 2))
    >>> image[:, :, 1] += 3 * truth
    >>> segmenter = BoundaryRefinementSegmenter().fit([image], [truth])
    >>> result = channel_importance(segmenter, [image], [truth])
    >>> result.names[result.importances_mean.argmax()]
    'channel1'
    """
    check_number("n_repeats", n_repeats, 1, MAX_REPEATS, whole=True)
    batch, channel_names = _check_input(model, X)
    members = _check_groups(groups, channel_names, batch.n_channels)
    scorer, rng = check_scoring(model, scoring), generator(random_state)
    score, pixels = float(scorer(model, X, y)), sample_batch(batch)
    limits = _limits(batch.images)
    everything = frozenset(range(batch.n_channels))
    without = list(members.values())
    alone = [everything - own for own in without]

    def score_with(hidden: frozenset[int], donors: list[np.ndarray]) -> float:
        if not hidden:
            return score
        hider = _Hider(pixels, limits, hidden)
        images = map(hider, batch.images, donors)
        altered = [_like(x, image, channel_names) for x, image in zip(X, images, strict=True)]
        with warnings.catch_warnings(action="ignore", category=NoveltyWarning):
            return float(scorer(model, np.stack(altered) if batch.stacked else altered, y))

    repeats = []
    for _ in range(n_repeats):
        donors = [_patchwork(image.shape, batch.images, pixels, rng) for image in batch.images]
        repeats.append({x: score_with(x, donors) for x in {everything, *without, *alone}})

    def scores(sets: list[frozenset[int]]) -> np.ndarray:
        return np.array([[repeat[hidden] for repeat in repeats] for hidden in sets])

    chance = float(scores([everything]).mean())
    result = Bunch(names=list(members), score=score, chance_score=chance)
    tables = {"importances": score - scores(without), "gains_alone": scores(alone) - chance}
    for key, table in tables.items():
        result.update({key: table, f"{key}_mean": table.mean(1), f"{key}_std": table.std(1)})
    return result


def _check_input(model: Any, X: Any) -> tuple[Batch, tuple[str, ...] | None]:
    """The images with their channels in one order, and those channels' names."""
    (transformers, segmenter), first = split_model(model), input_step(model)
    # A user's own step may take other channels than it gives.
    is_known = first is [*transformers, segmenter][0]
    n_channels, names = (first.n_channels_, first.channel_names_) if is_known else (None, None)
    batch = check_images(X, n_channels, names, ndim=segmenter.ndim, stacks=True)
    names = names or learn_acquisition(batch).channel_names
    return conform(batch, Acquisition(names)), names


def _check_groups(
    groups: Mapping[str, Sequence[int | str]] | None, names: Sequence[str] | None, n_channels: int
) -> dict[str, frozenset[int]]:
    names = names or [f"channel{index}" for index in range(n_channels)]
    if groups is None:
        return {name: frozenset([index]) for index, name in enumerate(names)}
    if not (isinstance(groups, Mapping) and groups):
        raise ValueError(f"groups must be a dict from a name to its channels; got {groups!r}.")
    places = {name.casefold(): index for index, name in enumerate(names)}

    def index_of(channel: Any) -> int:
        if isinstance(channel, str) and channel.casefold() in places:
            return places[channel.casefold()]
        if isinstance(channel, Integral) and 0 <= int(channel) < n_channels:
            return int(channel)
        raise ValueError(
            f"groups names the channel {channel!r}, but the channels are {list(names)}, or 0 to "
            f"{n_channels - 1}."
        )

    return {
        str(name): frozenset(map(index_of, [own] if np.isscalar(own) else own))
        for name, own in groups.items()
    }


def _limits(images: list[np.ndarray]) -> np.ndarray:
    """``(2, C)``: each channel's least and greatest value."""
    ends = []
    for image in images:
        pixels, missing = np.ma.getdata(image), missing_pixels(image)
        pixels = pixels.reshape(-1, image.shape[-1]) if missing is None else pixels[~missing]
        ends += [pixels.min(axis=0), pixels.max(axis=0)] if len(pixels) else []
    return np.array([np.min(ends, axis=0), np.max(ends, axis=0)], float)


def _patchwork(
    shape: tuple[int, ...], images: list[np.ndarray], pixels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """An array of ``shape``, of squares or cubes from random places in any of the images."""
    out = np.empty(shape, np.result_type(*images))
    sizes = np.array([image.size for image in images])
    step = SQUARE if shape[-3] * shape[-2] >= LEAST_SQUARES * SQUARE**2 else SMALL_SQUARE
    for corner in product(*(range(0, side, step) for side in shape[:-1])):
        square = out[tuple(slice(start, start + step) for start in corner)]
        source = images[rng.choice(len(images), p=sizes / sizes.sum())]
        if source.ndim > out.ndim:  # a stack among single images
            source = source[rng.integers(len(source))]
        # Wrapping round gives every pixel the same chance, and serves images of any size.
        sides = zip(square.shape[-source.ndim : -1], source.shape, strict=False)
        part = source[np.ix_(*((rng.integers(n) + np.arange(side)) % n for side, n in sides))]
        square[...] = np.ma.getdata(part)
        if (missing := missing_pixels(part)) is not None:
            square[..., missing, :] = pixels[rng.integers(len(pixels), size=missing.sum())]
    return out


class _Hider:
    """Gives the ``hidden`` channels a donor's values, moved to agree with the other channels."""

    def __init__(self, pixels: np.ndarray, limits: np.ndarray, hidden: frozenset[int]) -> None:
        self.hidden = sorted(hidden)
        self.kept = sorted(set(range(pixels.shape[1])) - hidden)
        self.low, self.high = limits[:, self.hidden]
        self.is_whole = (pixels[:, self.hidden] % 1 == 0).all(axis=0)
        # A few hot pixels must not set the slopes, nor a channel's units its rank.
        values = pixels.clip(*np.quantile(pixels, [0.001, 0.999], axis=0))
        values -= values.mean(axis=0)
        spreads = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)[self.kept]
        slopes = np.linalg.lstsq(values[:, self.kept] / spreads, values[:, self.hidden], 1e-5)[0]
        self.slopes = slopes / spreads[:, None]

    def __call__(self, image: np.ndarray, donor: np.ndarray) -> np.ndarray:
        out, missing = image.copy(), missing_pixels(image)
        data = np.ma.getdata(out)
        for rows in split(len(out), max(STRIP_VALUES // out[0].size, 1), 1):
            present = ... if missing is None else ~missing[rows]
            own, lent = data[rows][present].astype(float), donor[rows][present].astype(float)
            values = lent[..., self.hidden] + (own - lent)[..., self.kept] @ self.slopes
            # The range and the kind of number stay the channel's own, as the range check asks.
            values = values.clip(self.low, self.high)
            own[..., self.hidden] = np.where(self.is_whole, values.round(), values)
            data[rows][present] = own
        return out


def _like(given: Any, image: np.ndarray, names: tuple[str, ...] | None) -> Any:
    """Altered pixels, in the form in which the user gave the image."""
    source = given.image if isinstance(given, Pyramid) else given
    pixels = image if np.ndim(source) == image.ndim else image[..., 0]
    if isinstance(given, FromFile):
        changes = {"pixels": pixels, "channel_names": given.channel_names and names}
        return replace(given, **changes)  # type: ignore[type-var]
    if isinstance(given, Pyramid):
        pyramid = Pyramid(pixels, given.wavelet, given.n_levels, given.n_jobs)
        pyramid.channel_names, pyramid.pixel_size = given.channel_names and names, given.pixel_size
        return pyramid
    return pixels
