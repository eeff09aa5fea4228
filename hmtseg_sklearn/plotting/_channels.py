"""The display of what each channel is worth to a model."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np

from ..inspection import channel_importance
from ._drawing import color_table

BAR = 0.38  # of the distance between two channels


class ChannelImportanceDisplay:
    """Two bars for each channel: what the score loses without it, and what it gains alone.

    A channel with a long second bar and a short first one is useful, but others can stand in.

    Parameters
    ----------
    result : Bunch
        What `inspection.channel_importance` returns.

    Attributes
    ----------
    ax_, figure_, lost_, alone_, legend_
        The axes, the figure, the two sets of bars and the legend.

    Examples
    --------
    >>> result = {"names": ["DAPI", "CK"], "importances": [[0.3], [0]], "gains_alone": [[1], [0]]}
    >>> ChannelImportanceDisplay.from_predictions(result).lost_.datavalues.tolist()
    [0.3, 0.0]
    """

    def __init__(self, result: Mapping[str, Any]) -> None:
        self.result = result

    def plot(self, ax: Any = None, *, colors: Any = None, legend: bool = True) -> Self:
        """Draw on ``ax``, in two ``colors``. Whiskers are standard deviations over the repeats."""
        names = self.result["names"]
        places = np.arange(len(names))
        if ax is None:
            size = 6.4, 1.4 + min(0.4 * len(names), 30)
            ax = plt.subplots(figsize=size, layout="constrained")[1]
        self.ax_, self.figure_, table = ax, ax.figure, color_table(2, colors)

        def bars(key: str, shift: float, **style: Any) -> Any:
            values = np.asarray(self.result[key], float)
            means, spreads = values.mean(axis=1), values.std(axis=1)
            return ax.barh(places + shift, means, BAR, xerr=spreads, **style)

        self.lost_ = bars("importances", -BAR / 2, color=table[0], label="lost without it")
        self.alone_ = bars("gains_alone", BAR / 2, color=table[1], label="gained by it alone")
        ax.axvline(0, color="black", linewidth=0.8)
        # As plain text, since Matplotlib reads $ as mathematics.
        ax.set_yticks(places, names, parse_math=False, usetex=False)
        ax.set(xlabel="score", ylim=(len(names) - 0.5, -0.5))
        above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2}
        self.legend_ = ax.legend(frameon=False, **above) if legend else None
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        scoring: Any = None,
        groups: Mapping[str, Sequence[int | str]] | None = None,
        n_repeats: int = 3,
        random_state: Any = 0,
        **options: Any,
    ) -> Self:
        """Run `inspection.channel_importance` on labelled images, and `plot` with these options."""
        result = channel_importance(
            estimator,
            X,
            y,
            scoring=scoring,
            groups=groups,
            n_repeats=n_repeats,
            random_state=random_state,
        )
        return cls(result).plot(**options)

    @classmethod
    def from_predictions(cls, result: Mapping[str, Any], **options: Any) -> Self:
        """`plot` a result of `inspection.channel_importance`."""
        return cls(result).plot(**options)
