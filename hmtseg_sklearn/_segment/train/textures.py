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
from .turns import turn_data

# A fit that will be continued takes this many times fewer pixels. Such a fit, and one to labels
# that were grown, also has this many times the tolerance.
ROUGHNESS = 3


class Sample(NamedTuple):
    """Where one class is labelled, and some of its pixels."""

    regions: list[Region]
    pixels: Pixels
    turned: list[list[Region]]  # for each of its trees


class ClassFit(NamedTuple):
    turned: list[Texture]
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
        trees = tuple(x.parameters for fit in self.classes for x in fit.turned)
        pixels = tuple(fit.pixels for fit in self.classes)
        return Textures(self.channels, self.layout, trees, pixels)

    def stages(self) -> list[Stage]:
        n_nodes = np.stack([x.n_nodes for fit in self.classes for x in fit.turned], axis=1)
        return [Tone(tuple(fit.tones for fit in self.classes)), RobustLikelihood(n_nodes)]


def _regions(plan: Plan, data: Labelled) -> list[list[Region]]:
    regions: list[list[Region]] = [[] for _ in plan.names]
    for image, codes in zip(*data, strict=True):
        for code in np.flatnonzero(class_counts(codes, plan.n_classes)):
            regions[code].append(Region(image, codes, int(code)))
    return regions


def sample_classes(plan: Plan, data: Labelled, rng: np.random.Generator) -> list[Sample]:
    regions = _regions(plan, data)
    for name, found in zip(plan.names, regions, strict=True):
        if not found:
            raise NoTextureError(f"{name} labels only missing pixels; label others, or drop it.")
    turns = (
        [_regions(plan, x) for x in turn_data(plan, data, rng)] if plan.n_turns > 1 else [regions]
    )
    # Turning can lose a class of a few pixels.
    return [
        Sample(found, sample_pixels(found, N_PAIRS, rng), [turn[code] or found for turn in turns])
        for code, found in enumerate(regions)
    ]


def planes_of(pixels: np.ndarray, channels: Channels) -> np.ndarray:
    """``(n_components, n)`` from ``(n, n_channels)``."""
    return to_planes(pixels[None], channels)[0][:, 0]


def fit_classes(
    plan: Plan, start: Fits, rng: np.random.Generator, only: Sequence[int] | None = None
) -> Fits:
    """Fit all classes, or ``only`` some, to the samples of ``start``, from its trees if any."""
    rngs = rng.spawn(plan.n_classes)

    def fit(code: int) -> ClassFit:
        old = start.classes[code] if start.classes else None
        if old and only is not None and code not in only:
            return old
        jitter = old.jittered if old else plan.augment
        turned = _fit_trees(plan, start, code, rngs[code], jitter, old and old.turned)
        pairs, block_means = start.samples[code].pixels
        pixels, tones = (
            fit_pixel_mixture(planes_of(x, start.channels)) for x in (pairs[:, 0], block_means)
        )
        return ClassFit(turned, pixels, tones, jitter)

    return start._replace(classes=plan.map(fit, range(plan.n_classes), "Fitting textures"))


def without_jitter(plan: Plan, fits: Fits, codes: Sequence[int], rng: np.random.Generator) -> Fits:
    """Fit some classes' trees anew, to samples that are shifted but not varied."""
    rngs, classes = rng.spawn(plan.n_classes), list(fits.classes)
    textures = plan.map(lambda code: _fit_trees(plan, fits, code, rngs[code], False, None), codes)
    for code, texture in zip(codes, textures, strict=True):
        classes[code] = classes[code]._replace(turned=texture, jittered=False)
    return fits._replace(classes=classes)


def _fit_trees(
    plan: Plan,
    fits: Fits,
    code: int,
    rng: np.random.Generator,
    jitter: bool,
    start: list[Texture] | None,
) -> list[Texture]:
    common = fits.channels, fits.layout, fits.settings, rng, plan.names[code]
    return [
        fit_texture(
            regions,
            *common,
            shift=plan.augment,
            jitter=jitter,
            start=start[turn].parameters if start else None,
        )
        for turn, regions in enumerate(fits.samples[code].turned)
    ]
