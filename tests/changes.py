"""Ways in which the next image differs from the last, for 8-bit images."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import Image
from scipy import ndimage

Change = Callable[[np.ndarray], np.ndarray]


def noise(sigma: float) -> Change:
    return lambda x: x + np.random.default_rng(0).normal(0, sigma, x.shape)


def blur(sigma: float) -> Change:
    return lambda x: ndimage.gaussian_filter(x, sigma, axes=(0, 1))


def shift(down: float, across: float, order: int = 1) -> Change:
    return lambda x: ndimage.shift(x, (down, across, 0)[: x.ndim], order=order, mode="nearest")


def jpeg(quality: int) -> Change:
    def compress(x: np.ndarray) -> np.ndarray:
        if x.ndim == 3 and x.shape[2] != 3:
            return np.dstack([compress(band) for band in np.moveaxis(x, 2, 0)])
        file = BytesIO()
        Image.fromarray(x.astype(np.uint8)).save(file, "JPEG", quality=quality)
        return np.asarray(Image.open(file))

    return compress


def gamma(power: float) -> Change:
    return lambda x: 255 * (x / 255) ** power


CHANGES: dict[str, Change] = {
    "noise 5": noise(5),
    "noise 10": noise(10),
    "blur 0.7": blur(0.7),
    "shift 0.5": shift(0.5, 0.5),
    "JPEG 50": jpeg(50),
    "gain 0.7": lambda x: 0.7 * x,
    "offset -30": lambda x: x - 30,
    "gamma 1.5": gamma(1.5),
}
# Other kinds and strengths.
MORE_CHANGES: dict[str, Change] = {
    "shot noise": lambda x: np.random.default_rng(0).poisson(2 * x) / 2,
    "blur 1.1": blur(1.1),
    "shift 0.3, 0": shift(0.3, 0),
    "cubic shift": shift(0.5, 0.4, 3),
    "sharpened": lambda x: 1.6 * x - 0.6 * blur(1)(x),
    "JPEG 80": jpeg(80),
    "gain 1.2, gamma 0.75": lambda x: gamma(0.75)(0.8 * x) * 1.2,
    "dim, soft, noisy": lambda x: noise(3)(0.8 * blur(0.6)(x)),
}
# So strong that labels may be lost, which the novelty must then show.
HARSH_CHANGES: dict[str, Change] = {
    "noise 25": noise(25),
    "blur 1.8": blur(1.8),
    "JPEG 12": jpeg(12),
    "gain 0.3": lambda x: 0.3 * x,
    "gamma 3": gamma(3),
}


def changed(image: np.ndarray, change: Change) -> np.ndarray:
    return np.clip(np.rint(change(image.astype(float))), 0, 255).astype(np.uint8)
