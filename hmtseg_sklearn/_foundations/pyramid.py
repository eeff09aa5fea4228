"""An image with its wavelet."""

import numpy as np


class Pyramid:
    """An image with its wavelet."""

    def __init__(self, image: np.ndarray, wavelet: str = "haar", n_levels: int | None = None):
        self.image = image
        self.wavelet = wavelet
        self.n_levels = n_levels

    def pixels(self) -> np.ndarray:
        """The image that the coefficients stand for."""
        return self.image
