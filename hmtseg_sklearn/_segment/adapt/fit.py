"""Fitting the parts of a model that judge each image."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from ..._grid.planes import to_planes
from ..._grid.windows import joined, square, squares
from ..._hmt.em import moments_under
from ..._hmt.emissions import Layout
from ..._hmt.samples import Region, find_cells, sample_strip
from ..data.training import TrainingSet, class_regions, planes_of
from ..evidence.hmt.fit import HMTFit
from ..evidence.pixels.crops import TILE
from ..evidence.view import Textures
from .cells import CELL, CORE, Cores, cell_corners, read_cells, read_cores, side_by_side
from .conditions import Adaptation
from .degrade import N_BLURS, SHARPENING, SOFTENING, filters
from .fit_exposure import fit_exposure
from .novelty import N_COLOURS, Novelty, class_levels, describe
from .variants import Variants

N_JUDGED = Adaptation().n_judged
VARIANT_PIXELS = 0.4  # of `max_pixels`
MAX_MOMENTS = 2**25  # only trees of absurd sizes have more, and go without variants
NOISES = (0.13 * 1.45 ** np.arange(11)) ** 2  # in the units of the first plane
REMOVED = (0.5, 0.8, 0.95)  # shares of the noise that the training images may have had
N_NOVELTY_CELLS = 128  # for each class
TILED_STEP = 4  # one cell in so many gets a tiled twin
# The least deviations of a description: of a log-likelihood, of a log amplitude, and of a colour
# over the range of brightness.
LEAST_DEVIATIONS = (0.02, 0.03, 0.02)
SHRINKAGE = 0.2
FEW_CELLS = 16  # of labelled area, at which a class's variances are doubled
MAX_RIVALS = 11
# Where novelty is a half, for the trees alone and for networks alone, which tolerate far more.
MIDPOINTS = (0.25, 0.6)


def fit_adaptation(
    training: TrainingSet,
    hmt: HMTFit,
    hmt_leads: bool,
    rng: np.random.Generator,
    last: Adaptation | None,
) -> Adaptation:
    """``last`` is that of the same images, under labels that differed a little."""
    plan, exposure, variants = training.plan, None, None
    # The paper's method has no notion of novelty, and its probabilities stay those of equation 17.
    if plan.evidence == "raw" and not plan.adapt:
        return Adaptation()
    if plan.adapt and last:
        exposure = last.exposure
    elif plan.adapt:
        regions = class_regions(training.labelled, plan.n_classes)
        painted = [window.image for window in training.windows if not window.patch]
        exposure = fit_exposure(training.labelled.images, regions, training.channels, rng, painted)
    if plan.adapt and hmt_leads:  # the network relies on its varied crops
        variants = fit_variants(training, hmt, rng)
    return Adaptation(
        exposure, variants, fit_novelty(training, hmt, hmt_leads, rng), was_fitted=plan.adapt
    )


def _span(training: TrainingSet) -> float:
    """The range of the first plane."""
    values = [planes_of(sample.pairs[:, 0], training.channels)[0] for sample in training.pixels]
    return float(np.ptp(np.quantile(np.hstack(values), [0.005, 0.995]))) + 1e-3


def fit_variants(training: TrainingSet, hmt: HMTFit, rng: np.random.Generator) -> Variants | None:
    plan, layout, changes = training.plan, training.layout, filters(_span(training))
    jobs = list(np.ndindex(plan.n_classes, hmt.textures.n_rotations))
    lower = np.tril_indices(layout.n_context + layout.n_details // layout.n_trees)
    n_states = layout.n_levels * layout.n_trees * plan.hmt.em.n_states
    if len(changes) * len(jobs) * n_states * len(lower[0]) > MAX_MOMENTS:
        return None
    rngs, n_pixels = rng.spawn(len(jobs)), int(VARIANT_PIXELS * plan.hmt.max_pixels)

    def measure(job: int) -> np.ndarray:
        code, turn = jobs[job]
        fit, regions = hmt.classes[code], hmt.classes[code].regions[turn]
        options = n_pixels, plan.augment, fit.jittered, rngs[job]
        strip = sample_strip(regions, training.channels, layout, *options, least_core=CORE)
        copies = (strip.trees(change(strip.planes)) for change in changes)
        moments = moments_under(copies, plan.hmt.em, fit.textures[turn].parameters)
        return moments[..., *lower].astype(np.float32)

    moments = np.concatenate(plan.map(measure, range(len(jobs)), "Fitting variants"), axis=2)
    # Sensors add noise to each channel alike.
    covariance = training.channels.basis @ training.channels.basis.T
    covariance /= covariance[0, 0]
    noise = _noise_moments(layout, covariance, rng)
    removed = -_shared_noise(moments[0, 0], noise[0], layout) * np.array(REMOVED)
    noises = np.concatenate([[0], NOISES, removed[removed < -NOISES[1]]])
    # Only the unfiltered trees are sure to hold the noise that would be taken away, and noise on
    # a sharpened or compressed image would stand in for too much else.
    allowed = np.tile(noises == 0, (len(changes), 1))
    allowed[0], allowed[1 : N_BLURS + 1] = True, noises >= 0
    variants = Variants(
        moments, noise[..., *lower], covariance, noises, allowed, SHARPENING, SOFTENING
    )
    return with_usual_gain(variants, hmt.textures, training.labelled.images)


def with_usual_gain(
    variants: Variants, textures: Textures, images: Sequence[np.ndarray]
) -> Variants:
    """Trees that fit their own images loosely must not take those for changed ones."""
    all_corners = [(x, corners) for x in images if len(corners := cell_corners(x.shape))]
    all_corners = all_corners[:: len(all_corners) // N_JUDGED + 1]
    if not all_corners:
        return variants
    cells = [read_cells(x, corners[: N_JUDGED // len(all_corners)]) for x, corners in all_corners]
    mixed = np.array([cell for turn in zip_longest(*cells) for cell in turn if cell is not None])
    cores = read_cores(*to_planes(side_by_side(mixed), textures.channels), textures.layout)
    return replace(variants, usual_gain=variants.choose(cores, textures)[1])


def _noise_moments(layout: Layout, covariance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Those of the features of white noise: ``[level, tree]``. Every level's are the first's."""
    white = rng.standard_normal((len(covariance), CELL * 64 * CELL), np.float32)
    planes = (np.linalg.cholesky(covariance + 1e-9 * np.eye(len(white))) @ white).astype(np.float32)
    [features] = read_cores(
        planes.reshape(len(white), CELL, -1), None, layout._replace(n_levels=1)
    ).features
    features[: layout.conditional] = 0  # the constant
    trees = features.reshape(layout.n_trees, len(features) // layout.n_trees, -1).astype(float)
    return np.tile(trees @ trees.mT / trees.shape[2], (layout.n_levels, 1, 1, 1))


def _shared_noise(moments: np.ndarray, noise: np.ndarray, layout: Layout) -> float:
    """The most white noise that every state of the finest level could hold."""
    size = noise.shape[-1]
    matrices = np.zeros(
        (len(moments) // layout.n_trees, layout.n_trees, moments.shape[1], size, size)
    )
    matrices[..., *np.tril_indices(size)] = moments.reshape(*matrices.shape[:3], -1)
    inverse = np.linalg.inv(np.linalg.cholesky(matrices + 1e-6 * np.eye(size)))
    return float(1 / np.linalg.eigvalsh(inverse @ noise[:, None] @ inverse.mT).max())


def fit_novelty(
    training: TrainingSet, hmt: HMTFit, hmt_leads: bool, rng: np.random.Generator
) -> Novelty:
    plan, textures = training.plan, hmt.textures
    rngs, own_regions = rng.spawn(plan.n_classes), class_regions(training.labelled, plan.n_classes)

    def read(code: int) -> tuple[Cores, np.ndarray, np.ndarray]:
        rotated = [region for angle in hmt.classes[code].regions[1:] for region in angle]
        regions = own_regions[code] + rotated
        planes, missing = to_planes(
            _cells_on(regions, not hmt_leads, rngs[code]), training.channels
        )
        # What the network has learned to ignore is not novel.
        if training.variation and not hmt_leads:
            varied = np.ascontiguousarray(planes.reshape(len(planes), CELL, -1, CELL)[:, :, ::2])
            training.variation.apply(varied, rngs[code])
            planes.reshape(len(planes), CELL, -1, CELL)[:, :, ::2] = varied
        cores = read_cores(planes, missing, training.layout)
        return cores, *class_levels(cores, textures)

    cells = plan.map(read, range(plan.n_classes))
    affinities = np.array([np.median(totals, axis=1) for _, _, totals in cells])
    np.fill_diagonal(affinities, -np.inf)
    rivals = np.argsort(-affinities, kind="stable")[:, : min(plan.n_classes - 1, MAX_RIVALS)]
    # A class is described by the cells that it would be given, whatever their labels.
    chosen = [totals.argmax(axis=0) for _, _, totals in cells]
    values = np.concatenate(
        [describe(x[0], x[1], y, rivals) for x, y in zip(cells, chosen, strict=True)]
    )
    owners = np.where(np.concatenate([x[0].usable() for x in cells]), np.concatenate(chosen), -1)

    n_levels, n_colours = len(cells[0][1]), min(training.layout.n_components, N_COLOURS)
    fit, amplitude, colour = LEAST_DEVIATIONS
    sizes = n_levels, n_levels, n_colours, n_levels * rivals.shape[1]
    least = np.repeat([fit, amplitude, colour * _span(training), fit], sizes)
    means, whiteners = [], []
    for code, (cores, levels, _) in enumerate(cells):
        own = values[owners == code]
        if len(own) < N_NOVELTY_CELLS // 8:
            own = np.vstack([own, describe(cores, levels, np.full(levels.shape[2], code), rivals)])
        # Clipping by quantiles keeps a hot pixel from widening the class.
        own = own.clip(*np.quantile(own, [0.02, 0.98], axis=0))
        covariance = np.cov(own.T, bias=True)
        covariance += np.diag(SHRINKAGE / (1 - SHRINKAGE) * covariance.diagonal() + least**2)
        # A small sample shows too little of its class's variety, and its tree fits it too well.
        n_nodes = hmt.classes[code].textures[0].n_nodes[:n_levels]
        covariance *= 1 + FEW_CELLS / max(n_nodes[-1] * 4**n_levels / CORE**2, 1)
        means.append(own.mean(axis=0))
        whiteners.append(np.linalg.inv(np.linalg.cholesky((1 - SHRINKAGE) * covariance)))
    midpoint = MIDPOINTS[not hmt_leads]
    return Novelty(rivals, np.array(means), np.array(whiteners), float(midpoint))


def _cells_on(regions: Sequence[Region], tiled: bool, rng: np.random.Generator) -> np.ndarray:
    """Cells whose cores hold some of the regions, side by side.

    With ``tiled``, some more repeat a small square, as the network's crops do.
    """
    strips = []
    all_corners, _ = find_cells(regions, 4, N_NOVELTY_CELLS, 8, rng)
    for (image, _, _), corners in zip(regions, all_corners, strict=True):
        if len(corners):
            cores = corners - rng.integers(CORE - 3, size=corners.shape)
            cores = cores.clip(0, np.maximum(np.array(image.shape[:2]) - CORE, 0))
            strips.append(squares(image, cores - (CELL - CORE) // 2, CELL))
            for top, left in (corners[::TILED_STEP] + 2 - TILE // 2).clip(0) if tiled else []:
                strips.append(square(image[top : top + TILE, left : left + TILE], (0, 0), CELL))
    return joined(strips)
