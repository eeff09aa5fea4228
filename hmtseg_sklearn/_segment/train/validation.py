"""Scoring blends of the evidence on labelled pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.labels import UNLABELLED
from ..._grid.maps import argmax, block_means, interpolate
from ..._grid.planes import to_planes
from ..decode.decoder import Decoder
from ..decode.smoothing import smooth
from ..evidence.block_network import BlockNetwork
from ..evidence.pixel_network import PixelNetwork
from ..evidence.view import View
from ..model import run_stages
from .blends import Blend, Evidence
from .plan import Plan
from .windows import Split, draw_pixels

N_SAMPLES = 30_000


class Scored(NamedTuple):
    """Labelled pixels, and their scores under some blends."""

    scores: np.ndarray  # (n_blends, n_classes, n)
    classes: np.ndarray
    weights: np.ndarray  # how many pixels each stands for

    def totals(self) -> np.ndarray:
        return np.bincount(self.classes, self.weights, self.scores.shape[1])

    def _rates(self) -> tuple[np.ndarray, np.ndarray]:
        """``[blend, true, predicted]`` shares of each class, and the classes that have pixels."""
        n, totals = self.scores.shape[1], self.totals()
        pairs = [self.classes.astype(int) * n + argmax(scores) for scores in self.scores]
        counts = np.array([np.bincount(x, self.weights, n * n) for x in pairs]).reshape(-1, n, n)
        return counts / np.maximum(totals, 1)[:, None], totals > 0

    def loss(self, areas: np.ndarray) -> np.ndarray:
        """For each blend, 1 less the mean IoU, were the classes to have these areas."""
        rates, present = self._rates()
        counts = rates * areas[:, None]
        hits = counts.diagonal(axis1=1, axis2=2)
        ious = hits / (areas + counts.sum(axis=1) - hits)
        return (1 - ious[:, present]).sum(axis=1) / max(present.sum(), 1)

    def training_loss(self, areas: np.ndarray) -> np.ndarray:
        """`loss`, but with as much weight on the worst class, so that no stroke is ignored."""
        rates, present = self._rates()
        worst = (1 - rates.diagonal(axis1=1, axis2=2)[:, present]).max(axis=1, initial=0)
        return (self.loss(areas) + worst) / 2


def join(parts: Sequence[Scored]) -> Scored:
    return Scored(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))


def score_labels(
    plan: Plan,
    split: Split,
    fold: int | None,
    evidence: Evidence,
    blends: Sequence[Blend],
    rng: np.random.Generator,
    tree_costs: Sequence[np.ndarray] | None = None,
) -> Scored:
    """Scores at the labels of ``fold``, or at all of them. ``tree_costs`` saves computing those."""
    limits = np.full(plan.n_classes, max(N_SAMPLES // (plan.n_classes * len(split.windows)), 64))
    rngs, side = rng.spawn(len(split.windows)), 2**Decoder.scale
    tone, likelihood = evidence.trees
    stages = [tone.stage, likelihood.stage] * (tree_costs is None or evidence.blocks is not None)
    stages += [stage for stage in (evidence.blocks, evidence.pixels) if stage]

    none = np.zeros((), np.float32)

    def score(index: int) -> Scored:
        image, codes, *_ = split.windows[index]
        codes = codes if fold is None else np.where(split.maps[index] == fold, codes, UNLABELLED)
        rows, columns, weights = draw_pixels(codes, limits, rngs[index])
        out = np.zeros((len(blends), plan.n_classes, len(rows)), np.float32)
        if len(rows) == 0:
            return Scored(out, codes[rows, columns], weights)
        textures = evidence.textures
        costs = {}
        if stages:
            planes = to_planes(image, textures.channels)
            costs = run_stages(
                stages, View(*planes, textures, guides=lambda: split.windows[index].guides)
            )
        trees = likelihood.shifted(costs) if tree_costs is None else tree_costs[index]
        blocks, pooled, detail = costs.get(BlockNetwork.name, none), none, none
        if evidence.pixels:
            pooled = block_means(costs[PixelNetwork.name], Decoder.scale)
            detail = costs[PixelNetwork.name][:, rows, columns] - interpolate(
                pooled, rows, columns, side
            )
        for scores, blend in zip(out, blends, strict=True):
            total = blend.trees * trees + blend.blocks * blocks + blend.pixels * pooled
            field = smooth(total, blend.smoothness * side, blend.potts())
            scores[...] = interpolate(field, rows, columns, side) - blend.pixels * detail
        return Scored(out, codes[rows, columns], weights)

    return join(plan.map(score, range(len(split.windows)), "Validating"))
