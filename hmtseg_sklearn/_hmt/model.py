"""One texture's fitted tree, and how it is fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._grid.planes import Channels
from .._validation.images import Batch
from .._wavelets import wavelets
from .em import Parameters, Settings, fit_em
from .emissions import Layout
from .samples import Region, sample_strip

MAX_LEVELS = 8
N_PAIRS = 2048  # pixels of each texture from which channels and mixtures are fitted


class NoTextureError(ValueError):
    """The labelled pixels lie in no whole node."""


class TreeSettings(NamedTuple):
    """The checked parameters of an `HMTTextureModel`."""

    em: Settings
    wavelet: str | None
    conditional: bool
    n_levels: int | None
    max_pixels: int

    def loosened(self, tol_factor: int, pixel_divisor: int) -> "TreeSettings":
        em = self.em._replace(tol=self.em.tol * tol_factor)
        return self._replace(em=em, max_pixels=self.max_pixels // pixel_divisor)


class Texture(NamedTuple):
    """A fitted tree; `HMTTextureModel` describes the fields."""

    parameters: Parameters
    objectives: np.ndarray
    converged: bool
    n_nodes: np.ndarray
    lowpass: np.ndarray


def choose_layout(
    settings: TreeSettings, batch: Batch, channels: Channels, scale: int | None = None
) -> Layout:
    """``scale`` is the coarsest that the job asks of the model, if it is known."""
    wavelet = wavelets.canonical(settings.wavelet or batch.wavelet or "haar")
    if batch.wavelet not in (None, wavelet):
        raise ValueError(
            f"wavelet={settings.wavelet!r}, but X holds pyramids of {batch.wavelet!r}. "
            "Leave wavelet=None to follow the pyramids."
        )
    # A conditional node already sees its surroundings, so more levels add little.
    needed = wavelets.DEFAULT_LEVELS if settings.conditional or scale is None else max(scale, 1)
    n_levels = min(settings.n_levels or batch.n_levels or needed, MAX_LEVELS)
    return Layout(wavelet, settings.conditional, len(channels.basis), int(n_levels))


def check_wavelet(batch: Batch, layout: Layout) -> None:
    if batch.wavelet not in (None, layout.wavelet):
        raise ValueError(
            f"X holds pyramids of wavelet {batch.wavelet!r}, but fit saw wavelet "
            f"{layout.wavelet!r}. Use the same transformer, with the same settings."
        )


def fit_texture(
    regions: Sequence[Region],
    channels: Channels,
    layout: Layout,
    settings: TreeSettings,
    rng: np.random.Generator,
    name: str,
    *,
    shift: bool = False,
    jitter: bool = False,
    start: Parameters | None = None,
) -> Texture:
    """Draw trees from the regions, and run EM on them. ``name`` is the texture's, for errors."""
    strip = sample_strip(regions, channels, layout, settings.max_pixels, shift, jitter, rng)
    trees = strip.trees(strip.planes)
    if not trees.observed[0].any():
        raise NoTextureError(
            f"{name} covers no 2×2 block that is clear of missing pixels, "
            "so it shows no texture. Give it larger images or more labels."
        )
    n_nodes = np.array([seen.sum() for seen in trees.observed]) / trees.repeats
    return Texture(*fit_em(trees, settings.em, start), n_nodes, strip.lowpass())
