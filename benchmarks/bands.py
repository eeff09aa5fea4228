"""Accuracy on 200 bands: ``python -m benchmarks.bands``.

The scene is Indian Pines (AVIRIS; Baumgardner, Biehl and Landgrebe, Purdue University), as the
tensorly package holds it. Alternate squares train, and the others are scored, as mIoU in %.
"""

import numpy as np
from scipy import ndimage
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tensorly.datasets import load_indian_pines

from hmtseg_sklearn import BoundaryRefinementSegmenter, metrics

from .measure import print_rows

SQUARE = 24
LEAST_PIXELS = 400  # a smaller class lies in too few squares to be on both sides
GAP = 2  # pixels beside a training square, that are not scored


def main() -> None:
    pines = load_indian_pines()
    cube, truth = np.asarray(pines.tensor), np.asarray(pines.ticks[0]).astype(int)
    truth[(truth == 0) | (np.bincount(truth.ravel())[truth] < LEAST_PIXELS)] = -1
    trains = (np.indices(truth.shape) // SQUARE).sum(axis=0) % 2 == 0
    mask = np.where(trains, truth, -1)
    scored = np.where(ndimage.binary_dilation(trains, iterations=GAP), -1, truth)
    models = (BoundaryRefinementSegmenter(random_state=seed) for seed in range(3))
    ours = [metrics.mean_iou([scored], x.fit([cube], [mask]).predict([cube])) for x in models]
    svm = make_pipeline(StandardScaler(), SVC(C=100)).fit(cube[mask >= 0], mask[mask >= 0])
    labels = svm.predict(cube.reshape(-1, cube.shape[2])).reshape(truth.shape)
    peer = metrics.mean_iou([scored], [labels])
    print_rows(iter([{"ours": 100 * np.mean(ours), "an SVM on pixels": 100 * peer}]))


if __name__ == "__main__":
    main()
