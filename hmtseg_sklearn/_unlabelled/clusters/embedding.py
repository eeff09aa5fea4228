"""The combinations of features that change between regions, and least within them.

Blocks a little way apart nearly always share a texture, so their differences show how a texture
varies with no need of labels. Discriminant analysis against that is slow feature analysis.
Where regions are small, many such pairs cross a boundary, so a few more axes are found from
blocks that are next to each other.
"""

import numpy as np
from scipy import linalg

from .blocks import Blocks

N_SLOW, N_FINE = 16, 3
LAG = 3  # blocks; nearer ones share pixels once they are blurred
RIDGE = 0.05
FEW_BLOCKS = 1000  # at this many the ridge is doubled, since chance alone makes slow features
MIN_DEVIATION = 0.02  # a feature that varies less than this tells nothing
N_ROUNDS = 3
FINE_GAIN = 1.5


def _axes(total: np.ndarray, steps: np.ndarray, n_axes: int, ridge: float) -> np.ndarray:
    """``(n_axes, n_features)`` along which ``total`` is largest, for the variance of the steps."""
    weights = np.ones(steps.shape[1], np.float32)
    for _ in range(N_ROUNDS):
        within = (steps * weights @ steps.T).astype(float) / max(2 * weights.sum(), 1)
        within += np.diag(ridge * within.diagonal() + 1e-3)
        axes = linalg.eigh(total, within)[1].T[::-1][:n_axes].astype(np.float32)
        # The largest steps cross a boundary, and count for less in the next round.
        sizes = np.square(axes[: n_axes // 2 + 1] @ steps).mean(axis=0)
        usual = np.median(sizes) + 1e-3 if len(sizes) else 1
        weights = 1 / (1 + np.square(sizes / (2 * usual)))
    return axes


def fit_embedding(features: np.ndarray, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    """The centre ``(n_features,)`` and axes ``(d, n_features)`` for ``(n_features, n)`` values.

    The slow axes come first, and then the fine ones.
    """
    centre, scales = features.mean(axis=1), np.maximum(features.std(axis=1), MIN_DEVIATION)
    sharp = (features - centre[:, None]) / scales[:, None]
    smooth, ridge = blocks.blur(sharp), RIDGE * (1 + FEW_BLOCKS / len(blocks))
    total = (smooth @ smooth.T).astype(float) / len(blocks)
    slow, fine = (
        _axes(total, values[:, first] - values[:, second], n_axes, ridge)
        for values, (first, second), n_axes in [
            (smooth, blocks.pairs(LAG), N_SLOW),
            (sharp, blocks.neighbours, N_FINE),
        ]
    )
    return centre, np.vstack([slow, FINE_GAIN * fine]) / scales
