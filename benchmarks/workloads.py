"""Generated tasks of any size, for timing."""

import numpy as np
from scipy import ndimage

from hmtseg_sklearn.datasets import load_textures, make_mosaic, make_scribbles

from .tasks import Task

MOSAIC_SIDE = 1024
FOAM_SIDE = 128


def textures(n_classes: int, n_channels: int = 1) -> list[np.ndarray]:
    """512×512 uint8 textures: the sample photographs, then noise of various grains and angles."""
    rng = np.random.default_rng(0)
    planes = list(load_textures().values())[:n_classes]
    rows, columns = np.meshgrid(np.fft.fftfreq(512), np.fft.fftfreq(512), indexing="ij")
    for index in range(n_classes - len(planes)):
        angle, frequency = 2.4 * index, (0.08, 0.16, 0.3)[index % 3]
        distance = np.hypot(rows - frequency * np.sin(angle), columns - frequency * np.cos(angle))
        spectrum = np.fft.fft2(rng.normal(size=(512, 512))) / (1 + (3 * distance / frequency) ** 2)
        noise = np.fft.ifft2(spectrum).real
        planes.append(120 + 35 * noise / noise.std())
    if n_channels > 1:
        gains = rng.uniform(0.8, 1.1, (n_classes, n_channels))
        planes = [
            plane[:, :, None] * gain + rng.normal(0, 4, (512, 512, n_channels))
            for plane, gain in zip(planes, gains, strict=True)
        ]
    return [plane.clip(0, 255).astype(np.uint8) for plane in planes]


def mosaic(patches: list[np.ndarray], side: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A mosaic and its truth. A large one repeats, so making it takes no more memory than it."""
    small = min(side, MOSAIC_SIDE)
    n_regions = max(len(patches), round((small / 200) ** 2))
    image, truth = make_mosaic(
        patches, shape=(small, small), n_regions=n_regions, random_state=seed
    )
    places = np.arange(side) % small
    image, truth = (x.take(places, 0).take(places, 1) for x in (image, truth.astype(np.int8)))
    return image, truth


def generate(side: int, n_classes: int, n_channels: int = 1, labels: str = "patches") -> Task:
    """One test image, to be learned from 256×256 patches, two 512×512 masks or its scribbles."""
    sources = textures(n_classes, n_channels)
    seen = [source[:256] for source in sources]
    image, truth = mosaic([source[256:] for source in sources], side)
    if labels == "patches":
        X, y = [patch[:, :256] for patch in seen], list(range(n_classes))
    elif labels == "masks":
        X, y = map(list, zip(*(mosaic(seen, 512, seed) for seed in (1, 2)), strict=True))
    else:
        X, y = [image], [make_scribbles(truth, random_state=0)]
        truth = np.where(y[0] < 0, truth, np.int8(-1))
    return Task(f"generated/{labels}", X, y, [image], [truth])


def foam(side: int) -> Task:
    """A uint8 volume of thin walls in noise, which repeats, and strokes on three slices of it."""
    rng, shape = np.random.default_rng(0), (FOAM_SIDE,) * 3
    field = ndimage.gaussian_filter(rng.normal(size=shape), 5, mode="wrap")
    truth = (np.abs(field) < 0.25 * field.std()).astype(np.int8)
    walls = ndimage.gaussian_filter(truth.astype(float), 0.6, mode="wrap")
    volume = rng.normal(120 - 30 * walls, 18).clip(0, 255).astype(np.uint8)
    test = (
        np.pad(x, (0, max(side - FOAM_SIDE, 0)), "wrap")[:side, :side, :side]
        for x in (volume, truth)
    )
    strokes = make_scribbles(truth, width=3, random_state=0)
    return Task("generated/foam", [volume], [strokes], *([x] for x in test))
