"""The kinds of contour, as the profiles that a state may have across its line."""

from typing import NamedTuple

EDGE = 0.0  # stands for a step among the widths of bars
_WIDTHS = (0.45, 1.3)  # in the leaves' blocks; each stands for a range of widths


class Kind(NamedTuple):
    """What the dictionary holds.

    ``sign`` is 1 if bars must be bright, -1 if they must be dark, and else 0. A bar's score is
    multiplied by ``bar_weight``, the variance that texture adds by ``masking``, and the cost of a
    contour by ``cost_share``.
    """

    widths: tuple[float, ...]
    sign: int = 0
    bar_weight: float = 1.0
    masking: float = 1.0
    cost_share: float = 1.0
    paper: bool = False


# In a network every node is near a line, so most of what looks like texture there is not. Doubtful
# nodes are let in too, since a line's contrast weeds them out later.
_NETWORK = Kind(_WIDTHS, masking=0.3, cost_share=0.4)
# Each side of a soft edge is a fair bar, so a bar must fit clearly better to win.
_BAR_WEIGHT = 0.7

KINDS = {
    "all": Kind((EDGE, *_WIDTHS), bar_weight=_BAR_WEIGHT, cost_share=1.2),
    "edges": Kind((EDGE,)),
    "dark": _NETWORK._replace(sign=-1),
    "bright": _NETWORK._replace(sign=1),
    "lines": _NETWORK,
    "paper": Kind((EDGE,), paper=True),
}
