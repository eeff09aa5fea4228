"""Fitting each class's HMT and mixtures."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ...._grid.planes import Channels
from ...._hmt.em import Parameters
from ...._hmt.emissions import Layout
from ...._hmt.mixture import fit_pixel_mixture
from ...._hmt.model import Texture, fit_texture
from ...._hmt.samples import Region
from ...data.plan import Labelled, Plan
from ...data.training import class_pixels, class_regions, planes_of
from ..view import Textures
from .costs import Levels, RawHMT, RobustHMT, Tone
from .offsets import class_offsets, confusable, measure_margins
from .rotations import rotated_copies

# A fit for validation takes this many times fewer pixels. Such a fit, and one to labels that were
# grown, also has this many times the tolerance.
ROUGHNESS = 3


class ClassFit(NamedTuple):
    """One class's models, and where it is labelled. Both are listed by angle."""

    regions: list[list[Region]]
    textures: list[Texture]
    pixels: Parameters
    tones: Parameters
    jittered: bool


class HMTFit(NamedTuple):
    textures: Textures
    evidence: RawHMT | RobustHMT
    classes: list[ClassFit]


def fit_hmt(
    plan: Plan,
    labelled: Labelled,
    channels: Channels,
    layout: Layout,
    rng: np.random.Generator,
    start: HMTFit | None = None,
    unchanged: Collection[int] = (),
    even_out: bool = True,
) -> HMTFit:
    """EM goes on from ``start``, if there is one, whose ``unchanged`` classes stay as they are."""
    regions = class_regions(labelled, plan.n_classes)
    pixels = class_pixels(plan, regions, rng)
    copies = rotated_copies(plan, labelled, rng) if plan.n_rotations > 1 else []
    by_angle = [class_regions(copy, plan.n_classes) for copy in copies] or [regions]
    rngs = rng.spawn(plan.n_classes)

    def fit_class(code: int, jitter: bool, old: ClassFit | None) -> ClassFit:
        # Rotating can lose a class of a few pixels.
        own = [found[code] or regions[code] for found in by_angle]
        starts = [x.parameters for x in old.textures] if old else [None] * len(own)
        common = channels, layout, plan.hmt, rngs[code], plan.names[code]
        textures = [
            fit_texture(found, *common, shift=plan.augment, jitter=jitter, start=parameters)
            for found, parameters in zip(own, starts, strict=True)
        ]
        pairs, block_means = pixels[code]
        values, tones = (
            fit_pixel_mixture(planes_of(x, channels)) for x in (pairs[:, 0], block_means)
        )
        return ClassFit(own, textures, values, tones, jitter)

    def fit_first(code: int) -> ClassFit:
        old = start.classes[code] if start else None
        if old and code in unchanged:
            return old
        return fit_class(code, old.jittered if old else plan.augment, old)

    classes = plan.map(fit_first, range(plan.n_classes), "Fitting textures")
    if plan.evidence == "raw":
        return HMTFit(_textures(classes, channels, layout), RawHMT(), classes)
    if not even_out:
        return HMTFit(_textures(classes, channels, layout), _robust(classes), classes)
    while True:
        textures, evidence = _textures(classes, channels, layout), _robust(classes)
        margins, counts = measure_margins(plan, regions, textures, evidence, rng)
        # Jitter must not turn one class into another that differs only a little in contrast.
        blurred = np.flatnonzero(confusable(margins) & [x.jittered for x in classes]).tolist()
        if not blurred:
            break
        refitted = plan.map(lambda code: fit_class(code, False, None), blurred)
        for code, fit in zip(blurred, refitted, strict=True):
            classes[code] = fit
    # The priors leave about one level's worth of the parameters free.
    n_parameters = textures.trees[0].coefficients[0].size + textures.trees[0].covariances[0].size
    offsets = class_offsets(margins, counts, n_parameters)
    return HMTFit(textures, RobustHMT(evidence.levels, evidence.tone, offsets), classes)


def _textures(classes: list[ClassFit], channels: Channels, layout: Layout) -> Textures:
    trees = tuple(texture.parameters for fit in classes for texture in fit.textures)
    return Textures(channels, layout, trees, tuple(fit.pixels for fit in classes))


def _robust(classes: list[ClassFit]) -> RobustHMT:
    n_nodes = np.stack([texture.n_nodes for fit in classes for texture in fit.textures], axis=1)
    return RobustHMT(Levels(n_nodes), Tone(tuple(x.tones for x in classes)), np.zeros(len(classes)))
