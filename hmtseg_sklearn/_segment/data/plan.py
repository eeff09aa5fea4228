"""What `fit` is asked to do, and the labelled images that it does it with."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._compute.threads import thread_map
from ..._hmt.model import TreeSettings


class Plan(NamedTuple):
    """The segmenter's checked parameters, and its classes' names for messages."""

    hmt: TreeSettings
    names: list[str]
    evidence: str | dict[str, float] = "robust"
    fusion: str = "boundary"
    coarse_scale: int | None = None  # None is "auto"
    smoothness: float | None = None
    features: Any = None  # the transformer to clone, if the user brings evidence
    classifier: Any = None  # None is a logistic regression
    augment: bool = True
    adapt: bool = False
    n_rotations: int = 1  # HMTs for each class
    n_refits: int = 0
    n_jobs: int | None = None
    verbose: bool = False

    @property
    def n_classes(self) -> int:
        return len(self.names)

    def map(self, function: Callable[..., Any], jobs: Sequence[Any], title: str = "") -> list:
        return thread_map(function, jobs, self.n_jobs, title if title and self.verbose else None)


class Labelled(NamedTuple):
    """``(H, W, C)`` images, each with codes that are unlabelled where it is missing."""

    images: Sequence[np.ndarray]
    codes: Sequence[np.ndarray]
