"""Learned evidence: two small perceptrons, of which the second also reads the first one's maps.

Real classes overlap and have thin parts. Likelihoods alone then lose to a random forest, since
they know nothing of which class lies beside which, or of what tells two similar classes apart.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.neural_network import MLPClassifier

from ..._grid.labels import class_counts
from ..._grid.maps import softmax
from .block_features import pooled
from .likelihood import GRID_SCALE

N_HIDDEN = 64
N_SAMPLES = 60_000
N_ROUNDS = 16  # each passes over a quarter of the samples
DRIFT = 0.8  # the noise that is added, in units of the differences between windows
_BATCH = 4096


class Stage(NamedTuple):
    """Its outputs are log posteriors under equal class priors, up to a constant."""

    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    output_weights: np.ndarray
    output_biases: np.ndarray


def _forward(inputs: Sequence[np.ndarray], stage: Stage) -> np.ndarray:
    flat = [maps.reshape(len(maps), -1) for maps in inputs]
    weights = np.split(stage.hidden_weights, np.cumsum([len(maps) for maps in flat])[:-1], axis=1)
    out = np.empty((len(stage.output_biases), flat[0].shape[1]), np.float32)
    for start in range(0, out.shape[1], _BATCH):
        part = slice(start, start + _BATCH)
        hidden = weights[0] @ flat[0][:, part]
        for more, maps in zip(weights[1:], flat[1:], strict=True):
            hidden += more @ maps[:, part]
        hidden += stage.hidden_biases[:, None]
        out[:, part] = stage.output_weights @ np.maximum(hidden, 0, out=hidden)
    out += stage.output_biases[:, None]
    return out.reshape(-1, *inputs[0].shape[1:])


def _with_context(maps: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    return [maps, np.concatenate(list(pooled(softmax(scores)))[1:])]


def apply_network(maps: np.ndarray, stages: Sequence[Stage]) -> np.ndarray:
    """Scores ``(n_classes, h, w)`` from the maps of `describe`."""
    scores = _forward([maps], stages[0])
    for stage in stages[1:]:
        scores = _forward(_with_context(maps, scores), stage)
    return scores


def train_network(
    all_maps: Sequence[np.ndarray],
    all_codes: Sequence[np.ndarray],
    kept_codes: Sequence[np.ndarray],
    rng: np.random.Generator,
    run: Callable[..., list],
) -> tuple[list[Stage], list[np.ndarray]]:
    """The stages, and the first one's scores on each window. ``run`` maps a function over a list.

    The first stage sees ``kept_codes`` alone, so its scores elsewhere are an honest test. The
    second sees all the labels.
    """
    first = _train_stage(*_draw([[maps] for maps in all_maps], kept_codes, rng), rng)
    all_scores = run(lambda maps: _forward([maps], first), all_maps)
    inputs = run(lambda pair: _with_context(*pair), list(zip(all_maps, all_scores, strict=True)))
    return [first, _train_stage(*_draw(inputs, all_codes, rng), rng)], all_scores


def _draw(
    inputs: Sequence[Sequence[np.ndarray]],
    all_codes: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Samples, their classes and their windows."""
    n_classes = max(int(codes.max()) for codes in all_codes) + 1
    counts = np.sum([class_counts(codes, n_classes) for codes in all_codes], axis=0)
    # Square roots give a rare class enough samples, without repeating its few pixels too often.
    shares = np.maximum(np.sqrt(counts) / np.sqrt(counts).sum(), 0.1 / n_classes)
    rates = min(N_SAMPLES, 2 * counts.sum()) * shares / counts
    samples, classes = [], []
    for maps, codes in zip(inputs, all_codes, strict=True):
        places = [np.flatnonzero(codes == code) for code in range(len(rates))]
        sizes = [int(np.ceil(rate * len(part))) for rate, part in zip(rates, places, strict=True)]
        chosen = np.concatenate([rng.choice(*pair) for pair in zip(places, sizes, strict=True)])
        rows, columns = np.array(np.divmod(chosen, codes.shape[1])) >> GRID_SCALE
        samples.append(np.hstack([part[:, rows, columns].T for part in maps]))
        classes.append(codes.ravel()[chosen])
    windows = np.repeat(np.arange(len(classes)), [len(part) for part in classes])
    return np.concatenate(samples), np.concatenate(classes), windows


def _train_stage(
    samples: np.ndarray, classes: np.ndarray, windows: np.ndarray, rng: np.random.Generator
) -> Stage:
    centre, spread = samples.mean(axis=0), samples.std(axis=0) + np.float32(1e-2)
    samples = (samples - centre) / spread
    counts = np.bincount(classes)
    # Whole windows differ from each other in lighting and focus. Noise along those differences
    # teaches the network to ignore them.
    means = np.stack([samples[classes == code].mean(axis=0) for code in range(len(counts))])
    strays = np.split(samples - means[classes], np.flatnonzero(np.diff(windows)) + 1)
    drifts = np.stack([stray.mean(axis=0) for stray in strays[:: len(strays) // 64 + 1]])
    drifts *= DRIFT / np.sqrt(len(drifts))

    size = -(-len(samples) // 4)
    model = MLPClassifier(
        (N_HIDDEN,),
        alpha=0.3,
        batch_size=min(512, -(-size // 16)),
        learning_rate_init=0.01,
        shuffle=False,
        random_state=int(rng.integers(2**31)),
    )
    history = []
    for _ in range(N_ROUNDS):
        chosen = rng.choice(len(samples), size, replace=False)
        noise = rng.standard_normal((size, len(drifts)), np.float32) @ drifts
        model.partial_fit(samples[chosen] + noise, classes[chosen], classes=np.arange(len(counts)))
        history.append([values.copy() for values in (*model.coefs_, *model.intercepts_)])
    # The mean of the later weights is steadier than the last.
    later = zip(*history[N_ROUNDS // 2 :], strict=True)
    hidden, output, hidden_biases, output_biases = (np.mean(values, axis=0) for values in later)
    if len(counts) == 2:  # scikit-learn keeps one output for two classes
        output, output_biases = np.pad(output, [(0, 0), (1, 0)]), np.pad(output_biases, (1, 0))
    hidden = hidden.T / spread
    parts = hidden, hidden_biases - hidden @ centre, output.T, output_biases - np.log(counts)
    return Stage(*(np.ascontiguousarray(part, np.float32) for part in parts))
