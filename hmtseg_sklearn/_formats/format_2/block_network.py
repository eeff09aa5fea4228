"""Learned evidence: two small perceptrons, of which the second also reads the first one's maps.

Real classes overlap and have thin parts. Likelihoods alone then lose to a random forest, since
they know nothing of which class lies beside which, or of what tells two similar classes apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._grid.maps import column, softmax
from ..._segment.evidence.view import View
from .block_features import block_features, pooled

_BATCH = 4096


class Perceptron(NamedTuple):
    """Its outputs are log posteriors under equal class priors, up to a constant."""

    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    output_weights: np.ndarray
    output_biases: np.ndarray


def forward(inputs: Sequence[np.ndarray], perceptron: Perceptron) -> np.ndarray:
    """Scores ``(n_classes, h, w)`` from the maps of ``inputs``, taken in order."""
    flat = [maps.reshape(len(maps), -1) for maps in inputs]
    weights = np.split(
        perceptron.hidden_weights, np.cumsum([len(maps) for maps in flat])[:-1], axis=1
    )
    out = np.empty((len(perceptron.output_biases), flat[0].shape[1]), np.float32)
    for start in range(0, out.shape[1], _BATCH):
        part = slice(start, start + _BATCH)
        hidden = weights[0] @ flat[0][:, part]
        for more, maps in zip(weights[1:], flat[1:], strict=True):
            hidden += more @ maps[:, part]
        hidden += perceptron.hidden_biases[:, None]
        out[:, part] = perceptron.output_weights @ np.maximum(hidden, 0, out=hidden)
    out += perceptron.output_biases[:, None]
    return out.reshape(-1, *inputs[0].shape[1:])


def with_context(maps: np.ndarray, scores: np.ndarray, steps: Sequence[int]) -> list[np.ndarray]:
    """The inputs of a later perceptron."""
    return [maps, np.concatenate(list(pooled(softmax(scores), steps))[1:])]


@dataclass(frozen=True, eq=False)
class BlockNetwork:
    """Minus the log posterior of each class, by the last of its perceptrons."""

    perceptrons: tuple[Perceptron, ...]
    log_shares: np.ndarray  # of area
    limit: float  # brightness is clipped to this either way, for hot pixels
    steps: tuple[int, ...] = (1, 2, 4)  # of the blurs that widen each map
    faint: float = 0.05  # energy below this counts as flat

    def costs(self, view: View, earlier: Sequence[np.ndarray]) -> np.ndarray:
        """``earlier`` holds the HMT's costs, and then the tone's."""
        maps = block_features(view, earlier, self.limit, self.steps, self.faint)
        scores = forward([maps], self.perceptrons[0])
        for perceptron in self.perceptrons[1:]:
            scores = forward(with_context(maps, scores, self.steps), perceptron)
        return -np.log(softmax(scores + column(self.log_shares)))

    @property
    def reach(self) -> int:
        """How much further it sees than the costs that it reads."""
        return len(self.perceptrons) * 8 * sum(self.steps)
