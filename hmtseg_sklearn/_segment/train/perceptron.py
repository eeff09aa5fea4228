"""Training one perceptron of the block network."""

from collections.abc import Sequence

import numpy as np
from sklearn.neural_network import MLPClassifier

from ..._grid.labels import class_counts
from ..evidence.block_network import BlockNetwork, Perceptron

N_HIDDEN = 64
N_SAMPLES = 60_000
N_ROUNDS = 16  # each passes over a quarter of the samples
DRIFT = 0.8  # the noise that is added, in units of the differences between windows


def draw_samples(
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
        rows, columns = np.array(np.divmod(chosen, codes.shape[1])) >> BlockNetwork.scale
        samples.append(np.hstack([part[:, rows, columns].T for part in maps]))
        classes.append(codes.ravel()[chosen])
    windows = np.repeat(np.arange(len(classes)), [len(part) for part in classes])
    return np.concatenate(samples), np.concatenate(classes), windows


def train_perceptron(
    samples: np.ndarray, classes: np.ndarray, windows: np.ndarray, rng: np.random.Generator
) -> Perceptron:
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
    return Perceptron(*(np.ascontiguousarray(part, np.float32) for part in parts))
