"""What `fit` is asked to do, and the labelled images that it does it with."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._compute.threads import thread_map
from ..._hmt.model import TreeSettings
from ..evidence.depth import Depth


class Plan(NamedTuple):
    """The segmenter's checked parameters, and its classes' names for messages."""

    trees: TreeSettings
    names: list[str]
    coarse_scale: int
    evidence: str
    augment: bool
    adapt: bool
    n_turns: int  # trees for each class
    n_refits: int
    n_jobs: int | None
    verbose: bool
    depth: Depth | None = None
    # Lays the segmenter's decoding parameters over a model.
    decoding: Callable[[Any], Any] | None = None

    @property
    def n_classes(self) -> int:
        return len(self.names)

    def map(self, function: Callable[..., Any], jobs: Sequence[Any], title: str = "") -> list:
        return thread_map(function, jobs, self.n_jobs, title * self.verbose or None)


class Labelled(NamedTuple):
    """``(H, W, C)`` images, each with codes that are unlabelled where it is missing."""

    images: Sequence[np.ndarray]
    codes: Sequence[np.ndarray]
