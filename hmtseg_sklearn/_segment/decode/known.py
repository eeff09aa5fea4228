"""Labels that the user has given for the image being segmented, as one more cost."""

from typing import NamedTuple

import numpy as np

from ..._grid.labels import UNLABELLED
from ..._grid.maps import block_means, blur, grid_shape


class KnownLabels(NamedTuple):
    hold: float = 30.0  # nats for the other classes, in a block that one class's labels fill
    pull: float = 3.0  # the most nats by which labels sway the blocks around them
    fade: float = 0.05  # the share of labelled pixels nearby at which the pull is halved

    def costs(self, known: np.ndarray, n_classes: int, scale: int, firmness: float) -> np.ndarray:
        """On blocks of ``scale``. ``firmness``, from 0 to 1, is how far labels claim a block."""
        shares = np.zeros((n_classes, *grid_shape(known.shape, scale)), np.float32)
        for code in np.unique(known[known != UNLABELLED]):
            shares[code] = block_means((known == code)[None].astype(np.float32), scale)[0]
        near = blur(blur(shares), 2)
        near /= near.sum(axis=0) + np.float32(self.fade)
        votes = np.float32(self.pull) * near + np.float32(self.hold * firmness) * np.sqrt(shares)
        return votes.max(axis=0) - votes
