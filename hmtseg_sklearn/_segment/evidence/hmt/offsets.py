"""Evening out the classes' costs, from their margins on the labelled blocks."""

import numpy as np

OFFSET_SHARE = 0.5  # of the imbalance that is evened out
LEAST_MARGIN = 0.55  # nats a block, summed over both classes of a pair
MOST_OPTIMISM = 14  # nats a block


def confusable(margins: np.ndarray) -> np.ndarray:
    """The classes that some other class can hardly be told from.

    ``margins`` holds how much more each class (column) costs on each class's blocks (row).
    """
    return (margins + margins.T + np.diag(np.full(len(margins), np.inf))).min(axis=1) < LEAST_MARGIN


def class_offsets(margins: np.ndarray, counts: np.ndarray, n_parameters: int) -> np.ndarray:
    """Costs that even out the margins between classes.

    A class with more or easier training data has a sharper model, and would swallow its
    neighbours. Pairs that are close count most.
    """
    # A model is optimistic about the blocks that it was fitted to, by about a nat for each
    # parameter (Akaike). Uncorrected, that would penalise the classes that have few labels.
    margins = margins - (n_parameters / (counts + 1 + n_parameters / MOST_OPTIMISM))[:, None]
    closeness = np.outer(counts > 0, counts > 0) / (1 + np.maximum(margins + margins.T, 0)) ** 2
    np.fill_diagonal(closeness, 0)
    system = np.diag(closeness.sum(axis=1) + 3e-3) - closeness
    imbalance = (closeness * (margins - margins.T)).sum(axis=1) / 2
    return OFFSET_SHARE * np.linalg.solve(system, imbalance)
