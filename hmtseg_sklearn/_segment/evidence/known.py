"""Labels that the user has given for the image being segmented, as one more cost."""

import numpy as np

from ..._grid.labels import UNLABELLED
from ..._grid.maps import block_means, blur

HOLD = 30.0  # nats for the other classes, in a block that one class's labels fill
PULL = 3.0  # the most nats by which labels sway the blocks around them


def known_costs(known: np.ndarray, n_classes: int, scale: int, firmness: float) -> np.ndarray:
    """Costs on blocks of ``scale``. ``firmness``, from 0 to 1, is how far labels claim a block."""
    shares = np.zeros((n_classes, *(-(-n >> scale) for n in known.shape)), np.float32)
    for code in np.unique(known[known != UNLABELLED]):
        shares[code] = block_means((known == code)[None].astype(np.float32), scale)[0]
    near = blur(blur(shares), 2)
    near /= near.sum(axis=0) + np.float32(0.05)
    votes = np.float32(PULL) * near + np.float32(HOLD * firmness) * np.sqrt(shares)
    return votes.max(axis=0) - votes
