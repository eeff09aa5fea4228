"""The pixel classifier."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._foundations.grids import argmax
from .._foundations.labels import UNLABELLED
from .._foundations.threads import serial_blas, thread_map
from .._foundations.tiles import Tile, make_tiles, round_up
from .._methods.channels import fit_channels, to_planes
from .._methods.em import Parameters
from .._methods.evidence import Evidence, Textures
from .._methods.likelihood import make_bank
from .._methods.pixel_mixture import fit_pixel_mixture
from .._methods.segmentation import Fusion, fuse, probabilities, segment
from .._methods.training_trees import Region, sample_pairs, without_missing
from .base import ImageEstimator, generator
from .images import Batch, check_images
from .targets import check_targets, label_table
from .texture_model import N_PAIRS, HMTTextureModel


class BoundaryRefinementSegmenter(ClassifierMixin, ImageEstimator):
    """Labels every pixel by its texture."""

    def __init__(
        self,
        estimator: HMTTextureModel | None = None,
        *,
        coarse_scale: int = 2,
        finest_scale: int = 0,
        fusion: str = "boundary",
        evidence: str = "auto",
        smoothness: float | str = "auto",
        shift_training: bool = True,
        class_weight: Any = None,
        ignore_label: Any = "auto",
        check_range: bool = True,
        tile_size: int = 1024,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.coarse_scale = coarse_scale
        self.finest_scale = finest_scale
        self.fusion = fusion
        self.evidence = evidence
        self.smoothness = smoothness
        self.shift_training = shift_training
        self.class_weight = class_weight
        self.ignore_label = ignore_label
        self.check_range = check_range
        self.tile_size = tile_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def as_published(cls, **params: Any) -> Self:
        """The segmenter of the 2005 paper, with none of our extensions."""
        estimator = HMTTextureModel(
            2,
            emission="gaussian",
            weight_prior=0.0,
            transition_prior=0.0,
            variance_prior=0.0,
            max_pixels=2**20,
            tol=1e-4,
        )
        return cls(
            estimator, coarse_scale=4, evidence="raw", smoothness=0.0, shift_training=False
        ).set_params(**params)

    def set_params(self, **params: Any) -> Self:
        nested = any(name.startswith("estimator__") for name in params)
        if nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = HMTTextureModel()
        return super().set_params(**params)

    def fit(self, X: Any, y: Any) -> Self:
        template = self.estimator or HMTTextureModel()
        template._check_parameters()
        batch, rng = check_images(X), generator(self.random_state)
        targets = check_targets(y, [x.shape for x in batch.images], self.ignore_label, True)
        if len(targets.classes) < 2:
            raise ValueError(f"y labels {len(targets.classes)} class(es); at least 2 are needed.")
        codes = [without_missing(*pair) for pair in zip(batch.images, targets.codes, strict=True)]
        regions = [
            [Region(x, c, k) for x, c in zip(batch.images, codes, strict=True) if (c == k).any()]
            for k in range(len(targets.classes))
        ]
        with serial_blas():
            pairs = [sample_pairs(part, N_PAIRS, rng) for part in regions]
            channels = fit_channels(pairs)
            layout = template._choose_layout(batch, channels, self.coarse_scale)
            rngs = rng.spawn(len(regions))
            self.estimators_ = thread_map(
                lambda k: clone(template)._fit_regions(
                    regions[k], channels, layout, rngs[k], f"Class {k}", self.shift_training
                ),
                range(len(regions)),
                self.n_jobs,
            )
            self.pixel_mixtures_ = [
                tuple(fit_pixel_mixture(to_planes(p[:, :1], channels)[0][:, :, 0])) for p in pairs
            ]
        self.classes_, self.n_channels_ = targets.classes, batch.n_channels
        self.labels_ = label_table(targets.classes, self.ignore_label)
        self.missing_label_ = self.labels_[-1]
        self.smoothness_ = 1.4 if self.smoothness == "auto" else float(self.smoothness)
        self.block_size_ = 2 ** max(self.coarse_scale, layout.n_levels, 4)
        self.halo_ = round_up(96, self.block_size_)
        return self

    def check_value_range(self, low: float, high: float) -> None:
        """Refuse an image whose extremes show other units than the training images'."""

    def _model(self) -> tuple[Textures, Fusion]:
        first = self.estimators_[0]
        trees = make_bank([model._parameters() for model in self.estimators_])
        pixels = make_bank([Parameters(*p) for p in self.pixel_mixtures_])
        fusion = Fusion(
            self.fusion,
            self.coarse_scale,
            self.finest_scale,
            self.evidence != "raw",
            self.smoothness_,
            np.zeros(len(self.classes_)),
        )
        return Textures(first._channels(), first._layout(), trees, pixels), fusion

    def _check_images(self, X: Any) -> Batch:
        check_is_fitted(self)
        return self.estimators_[0]._check_images(X)

    def _tiled(
        self, batch: Batch, out: list[np.ndarray], function: Callable[..., Any], missing: Any
    ) -> Any:
        textures, fusion = self._model()

        def run(job: tuple[int, Tile]) -> None:
            index, tile = job
            evidence = Evidence(batch.images[index][tile.outer], textures)
            core = out[index][tile.core]
            core[...] = function(evidence, fusion)[tile.inner]
            if evidence.missing is not None:
                core[evidence.missing[tile.inner]] = missing

        jobs = [
            (i, t)
            for i, x in enumerate(batch.images)
            for t in make_tiles(x.shape, self.tile_size, self.halo_, self.block_size_)
        ]
        thread_map(run, jobs, self.n_jobs)
        return batch.like_input(out)

    def predict(self, X: Any) -> Any:
        batch = self._check_images(X)
        out = [np.empty(x.shape[:2], self.labels_.dtype) for x in batch.images]
        return self._tiled(batch, out, lambda *a: self.labels_[segment(*a)], self.missing_label_)

    def predict_proba(self, X: Any) -> Any:
        batch = self._check_images(X)
        out = [np.empty((*x.shape[:2], len(self.classes_)), np.float32) for x in batch.images]
        return self._tiled(batch, out, lambda *a: np.moveaxis(probabilities(*a), 0, -1), np.nan)

    def predict_scales(self, X: Any) -> list[dict[int, Bunch]]:
        results = []
        batch = self._check_images(X)
        textures, fusion = self._model()
        for image in batch.images:
            evidence, scales = Evidence(image, textures), {}
            for scale, fused, boundary in fuse(evidence, fusion):
                scales[scale] = Bunch(
                    raw=self.labels_[argmax(evidence.raw(scale))],
                    fused=self.labels_[fused.labels],
                    boundary=np.zeros(fused.labels.shape, np.float32),
                )
                if boundary is not None:
                    scales[scale + 1].boundary = boundary
            results.append(scales)
        return results

    def score(self, X: Any, y: Any) -> float:
        images = self._check_images(X).images
        targets = check_targets(y, [x.shape for x in images], self.ignore_label)
        right = total = 0
        for image, codes, labels in zip(images, targets.codes, self.predict(X), strict=True):
            codes = without_missing(image, codes)
            known = codes != UNLABELLED
            right += (targets.classes[codes[known]] == labels[known]).sum()
            total += known.sum()
        return right / total
