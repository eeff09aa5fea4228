"""What is rare in the good images, but no defect: a part's edge, a seam, a camera's scan line.

The models of areas and lines describe common texture, and take these for outliers. So the outliers
of the good images get Gaussians of their own. A place that is near one of them is scored against
that Gaussian, and may have lines as strong as its members had.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..._grid.labels import upsample
from ..groups import fit_gaussians, k_means, squared_distances, standardised

f32 = np.float32
MIN_POINTS, MAX_POINTS = 30, 2**14  # 4×4 blocks; one speck makes about the least
SPARSITY, MAX_GROUPS = 2, 32  # n points get √n / SPARSITY Gaussians
POINTS_PER_FEATURE = 0.5  # of the pooled covariance: little, since these groups are unalike
# A group may come from one place in one image. The next edge differs from it as the groups differ.
TOTAL_SHARE = 0.3
LINE_QUANTILE = 0.95  # of the scores of a group's lines, which is its allowance
RESCORE_REACH = 8  # pixels: a block, and its neighbours


def join(scores: np.ndarray) -> np.ndarray:
    """A soft maximum, ``log Σ exp``, along the first axis."""
    top = scores.max(axis=0)
    # Subnormal results would be slow to compute with.
    return top + np.log(np.exp(np.maximum(scores - top, -30)).sum(axis=0))


def block_maxima(maps: np.ndarray) -> np.ndarray:
    """From ``(..., 2h, 2w)`` on the lines' grid to ``(..., h, w)`` on the areas'."""
    rows = np.maximum(maps[..., ::2, :], maps[..., 1::2, :])
    return np.maximum(rows[..., ::2], rows[..., 1::2])


def neighbour_maxima(maps: np.ndarray) -> np.ndarray:
    """Of ``(n, h, w)`` maps, over 3×3 blocks."""
    return ndimage.maximum_filter(maps, (1, 3, 3))


class RareAreas(NamedTuple):
    """Groups of rare good areas. Each has a Gaussian in the features of each area model."""

    means: tuple[np.ndarray, ...]  # (k, d), of the first d features
    whiteners: tuple[np.ndarray, ...]  # (k, d, d); at least 95% of the members are within 1
    allowances: np.ndarray  # (n_line_scores, k): what is taken from the lines' scores
    spread: float = 0.3  # of a log squared distance, for each unit of score above 1
    floor: float = 2.0  # scores are lowered no further, so most of an image needs no second look

    def rescore(
        self, scores: np.ndarray, line_scores: np.ndarray, features: Sequence[np.ndarray]
    ) -> np.ndarray:
        """``(h, w)`` scores, lowered where a rare good area explains them.

        ``line_scores`` is ``(n, h, w)``, and each area model's features are ``(d, h / 2, w / 2)``.
        """
        maxima = block_maxima(scores)
        high = maxima > self.floor
        squares = [
            squared_distances(x[: means.shape[1], high], means, whiteners)
            for x, means, whiteners in zip(features, self.means, self.whiteners, strict=True)
        ]
        farthest = np.max(squares, axis=0)  # (k, n_high)
        area_scores = 1 + np.log(farthest.min(axis=0) + f32(1e-6)) / f32(self.spread)
        allowances = np.zeros((len(line_scores), *high.shape), f32)
        allowances[:, high] = self.allowances[:, farthest.argmin(axis=0)]
        # One block may be nearest to the wrong group by chance, so its neighbours' count too.
        lines = (block_maxima(line_scores) - neighbour_maxima(allowances))[:, high]
        maxima[high] = join(np.vstack([area_scores, lines])).clip(min=self.floor)
        return np.minimum(scores, upsample(maxima, scores.shape))


def fit_rare_areas(
    features: Sequence[np.ndarray], line_scores: np.ndarray, rng: np.random.Generator
) -> RareAreas | None:
    """Fit to the outliers' ``(d, n)`` features for each area model, and their lines' scores."""
    n_points = line_scores.shape[1]
    if n_points < MIN_POINTS:
        return None
    kept = slice(None, None, n_points // MAX_POINTS + 1)
    features, line_scores = [x[:, kept] for x in features], line_scores[:, kept]
    n_groups = min(round(np.sqrt(n_points) / SPARSITY), MAX_GROUPS)
    labels = k_means(standardised(np.vstack(features)), n_groups, rng)
    means, whiteners = zip(*(_fit_groups(points, labels) for points in features), strict=True)
    allowances = [
        np.quantile(line_scores[:, labels == group], LINE_QUANTILE, axis=1).clip(min=0)
        for group in range(labels.max() + 1)
    ]
    return RareAreas(means, whiteners, np.array(allowances, f32).T)


def _fit_groups(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means, whiteners = fit_gaussians(points, labels, POINTS_PER_FEATURE * len(points), TOTAL_SHARE)
    squares = squared_distances(points, means, whiteners)[labels, np.arange(len(labels))]
    return means, whiteners / np.sqrt(max(np.quantile(squares, 0.95), len(points)))
