"""The steps of `BoundaryRefinementSegmenter.fit`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone

from ..._compute.threads import thread_map
from ..._grid.labels import UNLABELLED, class_counts
from ..._grid.planes import to_planes
from ..._hmt.channels import fit_channels
from ..._hmt.em import Parameters
from ..._hmt.estimator import N_PAIRS, HMTTextureModel
from ..._hmt.likelihood import make_bank
from ..._hmt.mixture import fit_pixel_mixture
from ..._hmt.samples import Pixels, Region, sample_pixels, without_missing
from ..._validation.images import Batch
from ..._validation.targets import Targets
from ..decode.calibration import DISTINCT_WEIGHTS, OVERLAPPING_WEIGHTS
from ..decode.fusion import Weighing, column
from ..decode.smoothing import Blend, smooth
from ..evidence.block_features import describe
from ..evidence.block_network import train_network
from ..evidence.likelihood import GRID_SCALE, Evidence, Textures
from . import balance as rehearsal
from .balance import Trial
from .windows import Window, block_codes, choose_windows, mosaic_windows, shifted_windows

LIKELIHOOD = Blend(1.0, 0.0, 1.3)
LEARNED = [Blend(0.0, 1.0, 0.0), Blend(0.0, 1.0, 0.3), Blend(0.3, 1.0, 1.0), Blend(1.0, 1.0, 1.6)]
# For scribbles and patches, whose held-back parts resemble the rest and would flatter the network.
SPARSE = Blend(1.0, 0.25, 1.3)
# Of likelihoods on their own training labels. A network gains less from sparse labels.
TOLERABLE_DENSE_ERROR, TOLERABLE_SPARSE_ERROR = 0.03, 0.2
WINDOW_VALUES = 2**26  # in the maps that the network trains on
# Shares of area count for a little less than Bayes' rule says, so that no rare class is swallowed.
SHARE_POWER, LEAST_SHARE = 0.95, 0.02


class Options(NamedTuple):
    coarse_scale: int
    evidence: str
    smoothness: Any
    augment: bool
    n_refits: int
    n_jobs: int | None
    verbose: bool


class ClassModel(NamedTuple):
    estimator: HMTTextureModel
    pixels: Parameters
    tones: Parameters


def bundle(models: Sequence[ClassModel]) -> Textures:
    """The classes' models side by side, ready to evaluate."""
    estimators, pixels, tones = zip(*models, strict=True)
    trees = make_bank([estimator._parameters() for estimator in estimators])
    first = estimators[0]
    n_nodes = np.stack([estimator.n_nodes_ for estimator in estimators], axis=1)
    banks = trees, make_bank(pixels), make_bank(tones)
    return Textures(first._channels(), first._layout(), *banks, n_nodes)


class Training:
    """Fits the class models when made; `weigh` then learns how to combine their evidence."""

    def __init__(
        self,
        template: HMTTextureModel,
        batch: Batch,
        targets: Targets,
        options: Options,
        rng: np.random.Generator,
    ) -> None:
        self.options, self.rng, self.images = options, rng, batch.images
        self.names = [f"Class {label!r}" for label in targets.classes.tolist()]
        self.n_classes = len(self.names)
        self.codes = [
            without_missing(*pair) for pair in zip(self.images, targets.codes, strict=True)
        ]
        regions = self._regions(self.images, self.codes)
        self.samples = [sample_pixels(part, N_PAIRS, rng) for part in regions]
        self.channels = fit_channels([sample.pairs for sample in self.samples])
        self.layout = template._choose_layout(batch, self.channels, options.coarse_scale)
        n_maps = 4 * (3 * self.n_classes + 2 * self.layout.n_components + 7)
        self.n_pixels = (WINDOW_VALUES << 2 * GRID_SCALE) // n_maps
        self.windows = choose_windows(
            self.images, self.codes, targets.whole, self.n_classes, self.n_pixels, rng
        )
        kinds = {window.kind for window in self.windows}
        self.dense = "dense" in kinds
        self.n_refits = options.n_refits * ("scribbled" in kinds and not self.dense)
        self.estimators = [clone(template) for _ in regions]
        self.jitter = np.full(self.n_classes, options.augment)
        self.models: dict[int, ClassModel] = {}
        self._fit_models(regions, self.samples, draft=self.n_refits > 0)

    @property
    def class_models(self) -> list[ClassModel]:
        return [self.models[code] for code in range(self.n_classes)]

    def _run(self, function: Callable[..., Any], jobs: Sequence[Any], title: str = "") -> list:
        return thread_map(function, jobs, self.options.n_jobs, title * self.options.verbose or None)

    def _regions(
        self, images: Sequence[np.ndarray], all_codes: Sequence[np.ndarray]
    ) -> list[list[Region]]:
        regions: list[list[Region]] = [[] for _ in self.names]
        for image, codes in zip(images, all_codes, strict=True):
            for code in np.flatnonzero(class_counts(codes, self.n_classes)):
                regions[code].append(Region(image, codes, int(code)))
        for name, found in zip(self.names, regions, strict=True):
            if not found:
                raise ValueError(f"{name} labels only missing pixels; label others, or drop it.")
        return regions

    def _planes(self, pixels: np.ndarray) -> np.ndarray:
        return to_planes(pixels[None], self.channels)[0][:, 0]

    def _fit_models(
        self, regions: Sequence[Sequence[Region]], samples: Sequence[Pixels], draft: bool
    ) -> None:
        """Fit every class's models, going on from where its tree is if that has been fitted."""
        self.regions, self.draft = regions, draft
        rngs = self.rng.spawn(self.n_classes)

        def fit(code: int) -> None:
            estimator = self._fit_tree(code, rngs[code], warm_start=code in self.models)
            tones = fit_pixel_mixture(self._planes(samples[code].block_means))
            # Rehearsals never reach single pixels.
            pixels = tones if draft else fit_pixel_mixture(self._planes(samples[code].pairs[:, 0]))
            self.models[code] = ClassModel(estimator, pixels, tones)

        self._run(fit, range(self.n_classes), "Fitting textures")

    def _fit_tree(self, code: int, rng: np.random.Generator, warm_start: bool) -> HMTTextureModel:
        return self.estimators[code]._fit_regions(
            self.regions[code],
            self.channels,
            self.layout,
            rng,
            self.names[code],
            shift=self.options.augment,
            jitter=self.jitter[code],
            draft=self.draft,
            warm_start=warm_start,
        )

    def _rehearse(self, windows: Sequence[Window]) -> tuple[list[Trial], np.ndarray]:
        """Each window's costs, with the offsets between classes added, and those offsets."""
        textures = bundle(self.class_models)
        n_within = max(effective_n_jobs(self.options.n_jobs) // len(windows), 1)

        def rehearse(window: Window) -> Trial:
            costs = Evidence(window.image, textures, n_within).costs
            return Trial(costs, block_codes(window.codes, GRID_SCALE))

        trials = self._run(rehearse, windows, "Rehearsing")
        margins, counts = rehearsal.class_margins(trials)
        # Jitter erases the difference between classes that differ only a little in contrast.
        blurred = np.flatnonzero(self.jitter & rehearsal.confusable(margins))
        if len(blurred):
            self.jitter[blurred] = False
            rngs = self.rng.spawn(self.n_classes)
            self._run(lambda code: self._fit_tree(code, rngs[code], False), blurred.tolist())
            return self._rehearse(windows)
        # The priors leave about one level's worth of the parameters free.
        first = self.estimators[0]
        n_parameters = first.coefficients_[0].size + first.covariances_[0].size
        offsets = rehearsal.class_offsets(margins, counts, n_parameters)
        return [Trial(costs + column(offsets), codes) for costs, codes in trials], offsets

    def _with_smoothness(self, blend: Blend) -> Blend:
        given = self.options.smoothness
        return blend if isinstance(given, str) else blend._replace(smoothness=float(given))

    def weigh(self) -> Weighing:
        """Choose between likelihoods and learned evidence, and refit on grown scribbles."""
        evidence, zeros = self.options.evidence, np.zeros(self.n_classes)
        blend = self._with_smoothness(LIKELIHOOD)
        calibration = np.array(DISTINCT_WEIGHTS)
        weighing = Weighing(evidence != "raw", blend, zeros, [], 0.0, zeros, zeros, calibration)
        if evidence == "raw" and self.n_refits == 0:
            return weighing
        trials, offsets = self._rehearse(self.windows)
        tolerable = TOLERABLE_DENSE_ERROR if self.dense else TOLERABLE_SPARSE_ERROR
        if evidence == "learned" or (evidence == "auto" and self._error(trials) > tolerable):
            if self.n_refits:  # growing would spread the errors, so finish on the scribbles alone
                self._refit(self.images, self.codes, draft=False)
                _, offsets = self._rehearse(self.windows)
            return self._learn(weighing._replace(offsets=offsets))
        for n_left in reversed(range(self.n_refits)):
            grown = self._run(_grow, list(zip(self.windows, trials, strict=True)))
            self._refit([w.image for w in grown], [w.codes for w in grown], draft=n_left > 0)
            trials, offsets = self._rehearse(grown)
        return weighing._replace(offsets=offsets)

    def _error(self, trials: Sequence[Trial]) -> float:
        """That of smoothed likelihoods on the trials' own labels."""

        def count(trial: Trial) -> np.ndarray:
            scores = smooth(trial.costs, LIKELIHOOD.smoothness * 2**GRID_SCALE)
            return rehearsal.count_errors(scores, trial.codes)

        return rehearsal.error(np.sum(self._run(count, trials), axis=0))

    def _refit(
        self, images: Sequence[np.ndarray], all_codes: Sequence[np.ndarray], draft: bool
    ) -> None:
        regions = self._regions(images, all_codes)
        samples = [sample_pixels(part, N_PAIRS, self.rng) for part in regions]
        self._fit_models(regions, samples, draft)

    def _learn(self, weighing: Weighing) -> Weighing:
        """Train the network, then choose its blend and calibration on held-back blocks."""
        log_shares = _log_shares(self.windows)
        patches = [window for window in self.windows if window.kind == "patch"]
        windows = [window for window in self.windows if window.kind != "patch"]
        if patches:
            windows += mosaic_windows(patches, self.rng)
        counts = np.sum([window.counts for window in windows], axis=0)
        held = rehearsal.hold_back([window.codes for window in windows], counts, self.rng)
        if self.options.augment:
            windows = shifted_windows(windows, self.n_pixels, self.rng)
            # Copies of a window hold back the same pixels.
            n_copies = len(windows) // len(held)
            shapes = [window.codes.shape for window in windows]
            held = [held[i // n_copies][-h:, -w:] for i, (h, w) in enumerate(shapes)]
        textures = bundle(self.class_models)
        values = [np.abs(self._planes(sample.pairs[:, 0])) for sample in self.samples]
        limit = 1.5 * float(max(np.quantile(x, 0.99, axis=1).max() for x in values)) + 1

        def read(window: Window) -> tuple[np.ndarray, np.ndarray]:
            evidence = Evidence(window.image, textures)
            return evidence.costs + column(weighing.offsets), describe(evidence, limit)

        all_costs, all_maps = zip(*self._run(read, windows, "Describing"), strict=True)
        all_codes = [window.codes for window in windows]
        weighing = weighing._replace(limit=limit, log_shares=log_shares)
        if not self.dense:
            return weighing._replace(
                stages=train_network(all_maps, all_codes, all_codes, self.rng, self._run)[0],
                blend=self._with_smoothness(SPARSE),
                calibration=np.array(OVERLAPPING_WEIGHTS),
            )
        kept = [np.where(mask, UNLABELLED, x) for x, mask in zip(all_codes, held, strict=True)]
        stages, all_scores = train_network(all_maps, all_codes, kept, self.rng, self._run)
        trials = [
            Trial(costs, block_codes(np.where(mask, codes, UNLABELLED), GRID_SCALE))
            for costs, codes, mask in zip(all_costs, all_codes, held, strict=True)
        ]
        blends = LEARNED + [LIKELIHOOD] * (self.options.evidence == "auto")
        blends = list(dict.fromkeys(map(self._with_smoothness, blends)))
        all_scores = [scores + column(log_shares) for scores in all_scores]
        blend, calibration = rehearsal.choose_blend(blends, trials, all_scores, self._run)
        return weighing._replace(
            stages=stages if blend.learned else [], blend=blend, calibration=calibration
        )


def _grow(pair: tuple[Window, Trial]) -> Window:
    window, trial = pair
    if window.kind != "scribbled":
        return window
    seeds = trial._replace(codes=block_codes(window.codes, GRID_SCALE))
    codes = rehearsal.grow_scribbles(seeds, window.codes, LIKELIHOOD.smoothness)
    return window._replace(codes=without_missing(window.image, codes))


def _log_shares(windows: Sequence[Window]) -> np.ndarray:
    """The classes' shares of area, which only dense masks show."""
    counts = np.sum([window.counts * (window.kind == "dense") for window in windows], axis=0)
    if not counts.all():
        return np.zeros(len(counts))
    return SHARE_POWER * np.log(np.maximum(counts / counts.sum(), LEAST_SHARE))
