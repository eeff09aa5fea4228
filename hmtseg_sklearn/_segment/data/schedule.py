"""How the pixel network is trained, from a few strokes to dense masks."""

from typing import NamedTuple


class Crops(NamedTuple):
    n_levels: int  # of the feature pyramid; only many labels can teach what wide context means
    side: int  # of a crop, which must hold that context
    n_crops: int


class Schedule(NamedTuple):
    crops: Crops
    n_steps: float  # of the second perceptron; the first takes half as many
    noise: float  # on the features
    hidden_share: float  # of samples whose coarse levels are hidden, or they would be memorised
    valueless_share: float  # of samples whose brightness and colour are hidden
    pasted_share: float  # of crops that get an edge
    share_power: float  # a batch has the classes in proportion to this power of their labels


SPARSE = Schedule(Crops(5, 80, 1344), 2100, 0.3, 0.7, 0.3, 0.4, 0.0)
DENSE = Schedule(Crops(6, 128, 1024), 5000, 0.15, 0.6, 0.0, 0.0, 0.5)


def is_dense(density: float) -> bool:
    return density > 0.5


def schedule_for(density: float) -> Schedule:
    """The nearer of the two gives the crops, and the rest lies between them."""
    between = (
        low + density * (high - low) for low, high in zip(SPARSE[1:], DENSE[1:], strict=True)
    )
    return Schedule((DENSE if is_dense(density) else SPARSE).crops, *between)
