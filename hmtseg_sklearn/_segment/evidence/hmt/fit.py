"""Fitting each class's HMT and mixtures."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...._grid.planes import Channels
from ...._hmt.em import Parameters
from ...._hmt.emissions import Layout
from ...._hmt.mixture import fit_pixel_mixture
from ...._hmt.model import N_PAIRS, Texture, fit_texture
from ...._hmt.samples import Region, sample_pixels
from ...data.plan import Labelled, Plan
from ...data.training import class_pixels, class_regions, planes_of
from ..view import Textures
from .costs import Levels, RawHMT, RobustHMT, Tone
from .offsets import class_offsets, confusable
from .rotations import rotated_copies
from .squares import Squares, score_squares

# A fit for validation takes this many times fewer pixels. Such a fit, and one to labels that were
# grown, also has this many times the tolerance.
ROUGHNESS = 3


class ClassFit(NamedTuple):
    """One class's models, and where it is labelled. Both are listed by look, then by angle."""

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
    second_looks: Collection[int] = (),
) -> HMTFit:
    """EM goes on from ``start``, if there is one, whose ``unchanged`` classes stay as they are.

    The classes in ``second_looks`` get another tree, for the labels that their first one misses.
    """
    codes, regions = range(plan.n_classes), class_regions(labelled, plan.n_classes)
    pixels, by_angle = class_pixels(plan, regions, rng), _regions_by_angle(plan, labelled, rng)
    rngs = rng.spawn(plan.n_classes)

    def fit_trees(own: list[list[Region]], jitter: bool, old: ClassFit | None) -> list[Texture]:
        code = own[0][0].code
        starts = [x.parameters for x in old.textures] if old else [None] * len(own)
        common = channels, layout, plan.hmt, rngs[code], plan.names[code]
        return [
            fit_texture(found, *common, shift=plan.augment, jitter=jitter, start=parameters)
            for found, parameters in zip(own, starts, strict=False)
        ]

    def fit_class(code: int, jitter: bool, old: ClassFit | None) -> ClassFit:
        pairs, block_means = pixels[code]
        values, tones = (
            fit_pixel_mixture(planes_of(x, channels)) for x in (pairs[:, 0], block_means)
        )
        own = by_angle[code]
        return ClassFit(own, fit_trees(own, jitter, old), values, tones, jitter)

    def fit_first(code: int) -> ClassFit:
        old = start.classes[code] if start else None
        if old and code in unchanged:
            n = plan.n_rotations
            return old._replace(regions=old.regions[:n], textures=old.textures[:n])
        return fit_class(code, old.jittered if old else plan.augment, old)

    def score(regions: list[list[Region]]) -> list[Squares]:
        models = _textures(classes, channels, layout), _robust(classes)
        return plan.map(lambda code: score_squares(regions[code], *models, rngs[code]), codes)

    def with_look(code: int) -> ClassFit:
        """A class that misses nothing repeats its trees, so that all have equally many."""
        fit, look = classes[code], looks[code]
        own, trees, tones = fit.regions, fit.textures, fit.tones
        if look:
            own = _regions_by_angle(plan, Labelled([look.image], [look.codes]), rngs[code])[code]
            trees = fit_trees(own, fit.jittered, None)
            means = sample_pixels([look], N_PAIRS, rngs[code]).block_means
            both = np.vstack([pixels[code].block_means, means])
            tones = fit_pixel_mixture(planes_of(both, channels))
        return fit._replace(regions=fit.regions + own, textures=fit.textures + trees, tones=tones)

    classes = plan.map(fit_first, codes, "Fitting textures")
    if plan.evidence == "raw":
        return HMTFit(_textures(classes, channels, layout), RawHMT(), classes)
    if not even_out:
        return HMTFit(_textures(classes, channels, layout), _robust(classes), classes)
    while True:
        squares = score(regions)
        margins = np.array([x.margins for x in squares])
        # Jitter must not turn one class into another that differs only a little in contrast.
        blurred = np.flatnonzero(confusable(margins) & [x.jittered for x in classes]).tolist()
        if not blurred:
            break
        refitted = plan.map(lambda code: fit_class(code, False, None), blurred)
        for code, fit in zip(blurred, refitted, strict=True):
            classes[code] = fit
    counts = np.array([x.n_all_blocks for x in squares])
    offsets = _offsets(squares, counts, classes)
    looks = [squares[k].missed(offsets) if k in second_looks else None for k in codes]
    if any(looks):
        classes = plan.map(with_look, codes)
        # A class's hardest look sets its offset.
        hardest = [[look] if look else own for look, own in zip(looks, regions, strict=True)]
        offsets = _offsets(score(hardest), counts, classes)
    evidence = replace(_robust(classes), offsets=offsets)
    return HMTFit(_textures(classes, channels, layout), evidence, classes)


def _regions_by_angle(
    plan: Plan, labelled: Labelled, rng: np.random.Generator
) -> list[list[list[Region]]]:
    """``[class][angle]``. Rotating can lose a class of a few pixels, which then stays as it is."""
    copies = rotated_copies(plan, labelled, rng) if plan.n_rotations > 1 else []
    rotated = [class_regions(copy, plan.n_classes) for copy in copies]
    upright = class_regions(labelled, plan.n_classes)
    return [[x[code] or own for x in rotated] or [own] for code, own in enumerate(upright)]


def _offsets(squares: list[Squares], counts: np.ndarray, classes: list[ClassFit]) -> np.ndarray:
    # The priors leave about one level's worth of the parameters free.
    tree = classes[0].textures[0].parameters
    n_parameters = tree.coefficients[0].size + tree.covariances[0].size
    return class_offsets(np.array([x.margins for x in squares]), counts, n_parameters)


def _textures(classes: list[ClassFit], channels: Channels, layout: Layout) -> Textures:
    trees = tuple(texture.parameters for fit in classes for texture in fit.textures)
    return Textures(channels, layout, trees, tuple(fit.pixels for fit in classes))


def _robust(classes: list[ClassFit]) -> RobustHMT:
    n_nodes = np.stack([texture.n_nodes for fit in classes for texture in fit.textures], axis=1)
    return RobustHMT(Levels(n_nodes), Tone(tuple(x.tones for x in classes)), np.zeros(len(classes)))
