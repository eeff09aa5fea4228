"""The combinations of features that change between regions, and least within them.

Blocks a little way apart nearly always share a texture, so their differences show how a texture
varies with no need of labels. Discriminant analysis against that is slow feature analysis.
"""

import numpy as np
from scipy import linalg

from .blocks import Blocks

N_DIMENSIONS = 16
LAG = 3  # blocks; nearer ones share pixels once they are blurred
RIDGE = 0.05
FAINT = 1e-3  # a feature that varies less than this is rounding error
N_ROUNDS = 3


def fit_embedding(features: np.ndarray, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    """The centre ``(n_features,)`` and axes ``(d, n_features)`` for ``(n_features, n)`` values."""
    centre, scales = features.mean(axis=1), np.maximum(features.std(axis=1), FAINT)
    smooth = blocks.blur((features - centre[:, None]) / scales[:, None])
    first, second = blocks.pairs(LAG)
    steps, weights = smooth[:, first] - smooth[:, second], np.ones(len(first), np.float32)
    total = (smooth @ smooth.T).astype(float) / len(blocks)
    for _ in range(N_ROUNDS):
        within = (steps * weights @ steps.T).astype(float) / max(2 * weights.sum(), 1)
        within += np.diag(RIDGE * within.diagonal() + 1e-3)
        axes = linalg.eigh(total, within)[1].T[::-1][:N_DIMENSIONS].astype(np.float32)
        # The largest steps cross a boundary, and count for less in the next round.
        sizes = np.square(axes[: N_DIMENSIONS // 2] @ steps).mean(axis=0)
        usual = np.median(sizes) + 1e-3 if len(sizes) else 1
        weights = 1 / (1 + np.square(sizes / (2 * usual)))
    return centre, axes / scales
