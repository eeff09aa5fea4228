"""Rotated copies of the labelled images, for textures that lie at any angle."""

import numpy as np
from scipy import ndimage

from ...._grid.labels import UNLABELLED
from ...._grid.missing import fill_missing, missing_pixels
from ...data.plan import Labelled, Plan
from ...data.windows import choose_windows

N_ROTATIONS = 6  # HMTs for each class, evenly spaced over half a circle
ROTATED_PIXELS = 2**17  # for each class, that are rotated for one of its HMTs
N_ANGLES = 3  # angles that one HMT sees


def rotated_copies(plan: Plan, data: Labelled, rng: np.random.Generator) -> list[Labelled]:
    """For each of the HMTs of a class, copies within half a step of its angle."""
    patches, budget = (
        [codes.strides == (0, 0) for codes in data.codes],
        ROTATED_PIXELS * plan.n_classes,
    )
    windows, _ = choose_windows(data, patches, plan.n_classes, budget, rng)
    # Many windows take the angles in turn. A few must each be seen at all of them.
    n_copies = N_ANGLES if sum(x.codes.size for x in windows) <= 4 * budget else 1
    jobs = []
    for rotation in range(N_ROTATIONS):
        for index, window in enumerate(windows):
            # One copy lies at the HMT's own angle, which is exact where that is a right one.
            steps = np.arange(n_copies) + index * (n_copies == 1)
            steps_off = np.array([0, 1 / 3, -1 / 3])[steps % N_ANGLES]
            angles = (rotation + steps_off) * 180 / N_ROTATIONS + 180 * (steps % 2)
            jobs += [(window.image, window.codes, angle) for angle in angles.round(3)]
    copies = plan.map(lambda job: _rotate(*job), jobs, "Rotating")
    size = len(jobs) // N_ROTATIONS
    return [Labelled(*zip(*copies[i : i + size], strict=True)) for i in range(0, len(jobs), size)]


def _rotate(image: np.ndarray, codes: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    if angle % 90 == 0:
        return np.rot90(image, int(angle // 90)), np.rot90(codes, int(angle // 90))
    planes, missing = np.moveaxis(np.ma.getdata(image), 2, 0).astype(float), missing_pixels(image)
    if missing is not None:
        fill_missing(planes, missing, float(planes[:, ~missing].mean()))
    rotated = ndimage.rotate(np.moveaxis(planes, 0, 2), angle, mode="reflect")
    return rotated, ndimage.rotate(codes, angle, order=0, mode="grid-constant", cval=UNLABELLED)
