"""Fitting each class's tree and mixtures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.labels import class_counts
from ..._grid.planes import Channels, to_planes
from ..._hmt.em import Parameters
from ..._hmt.emissions import Layout
from ..._hmt.mixture import fit_pixel_mixture
from ..._hmt.model import N_PAIRS, NoTextureError, Texture, TreeSettings, fit_texture
from ..._hmt.samples import Pixels, Region, sample_pixels
from ..evidence.likelihood import RobustLikelihood
from ..evidence.tone import Tone
from ..evidence.view import Stage, Textures
from .plan import Labelled, Plan

# A fit that will be continued takes this many times fewer pixels. Such a fit, and one to labels
# that were grown, also has this many times the tolerance.
ROUGHNESS = 3


class Sample(NamedTuple):
    """Where one class is labelled, and some of its pixels."""

    regions: list[Region]
    pixels: Pixels


class ClassFit(NamedTuple):
    texture: Texture
    pixels: Parameters
    tones: Parameters
    jittered: bool


class Fits(NamedTuple):
    """Every class's models, with what they were fitted to."""

    channels: Channels
    layout: Layout
    samples: list[Sample]
    settings: TreeSettings
    classes: list[ClassFit]

    def textures(self) -> Textures:
        trees = tuple(fit.texture.parameters for fit in self.classes)
        pixels = tuple(fit.pixels for fit in self.classes)
        return Textures(self.channels, self.layout, trees, pixels)

    def stages(self) -> list[Stage]:
        n_nodes = np.stack([fit.texture.n_nodes for fit in self.classes], axis=1)
        return [Tone(tuple(fit.tones for fit in self.classes)), RobustLikelihood(n_nodes)]


def sample_classes(plan: Plan, data: Labelled, rng: np.random.Generator) -> list[Sample]:
    regions: list[list[Region]] = [[] for _ in plan.names]
    for image, codes in zip(*data, strict=True):
        for code in np.flatnonzero(class_counts(codes, plan.n_classes)):
            regions[code].append(Region(image, codes, int(code)))
    for name, found in zip(plan.names, regions, strict=True):
        if not found:
            raise NoTextureError(f"{name} labels only missing pixels; label others, or drop it.")
    return [Sample(found, sample_pixels(found, N_PAIRS, rng)) for found in regions]


def planes_of(pixels: np.ndarray, channels: Channels) -> np.ndarray:
    """``(n_components, n)`` from ``(n, n_channels)``."""
    return to_planes(pixels[None], channels)[0][:, 0]


def fit_classes(plan: Plan, start: Fits, rng: np.random.Generator) -> Fits:
    """Fit to the samples of ``start``, going on from its trees if it has any."""
    rngs = rng.spawn(plan.n_classes)

    def fit(code: int) -> ClassFit:
        old = start.classes[code] if start.classes else None
        jitter = old.jittered if old else plan.augment
        texture = _fit_tree(plan, start, code, rngs[code], jitter, old and old.texture.parameters)
        pairs, block_means = start.samples[code].pixels
        pixels, tones = (
            fit_pixel_mixture(planes_of(x, start.channels)) for x in (pairs[:, 0], block_means)
        )
        return ClassFit(texture, pixels, tones, jitter)

    return start._replace(classes=plan.map(fit, range(plan.n_classes), "Fitting textures"))


def without_jitter(plan: Plan, fits: Fits, codes: Sequence[int], rng: np.random.Generator) -> Fits:
    """Fit some classes' trees anew, to samples that are shifted but not varied."""
    rngs, classes = rng.spawn(plan.n_classes), list(fits.classes)
    textures = plan.map(lambda code: _fit_tree(plan, fits, code, rngs[code], False, None), codes)
    for code, texture in zip(codes, textures, strict=True):
        classes[code] = classes[code]._replace(texture=texture, jittered=False)
    return fits._replace(classes=classes)


def _fit_tree(
    plan: Plan,
    fits: Fits,
    code: int,
    rng: np.random.Generator,
    jitter: bool,
    start: Parameters | None,
) -> Texture:
    return fit_texture(
        fits.samples[code].regions,
        fits.channels,
        fits.layout,
        fits.settings,
        rng,
        plan.names[code],
        shift=plan.augment,
        jitter=jitter,
        start=start,
    )
