"""Draw the README's picture: ``python -m benchmarks.readme_picture``."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from hmtseg_sklearn import BoundaryRefinementSegmenter
from hmtseg_sklearn.datasets import load_sample_mosaic, make_scribbles
from hmtseg_sklearn.plotting import SegmentationDisplay

from .peers import SMOOTHING_SIGMAS, accuracy_forest


def main() -> None:
    sample = load_sample_mosaic((448, 512))
    image, truth = sample.image, np.searchsorted(sample.names, sample.truth)
    scribbles = make_scribbles(truth, random_state=0)
    forest = accuracy_forest().fit([image], [scribbles])
    [chances] = forest.predict_proba([image])
    smoothed = [forest.decide(chances, sigma) for sigma in SMOOTHING_SIGMAS]
    results = {
        "Random forest": max(smoothed, key=lambda labels: np.mean(labels == truth)),
        "hmtseg-sklearn": BoundaryRefinementSegmenter()
        .fit([image], [scribbles])
        .predict([image])[0],
    }
    figure, (first, *others) = plt.subplots(1, 3, figsize=(12, 3.9), layout="constrained")
    SegmentationDisplay.from_predictions(image, scribbles, ax=first, alpha=1, legend=False)
    first.set_title("Scribbles on brick, grass and gravel")
    for ax, (name, labels) in zip(others, results.items(), strict=True):
        SegmentationDisplay.from_predictions(image, labels, ax=ax, legend=False)
        ax.set_title(f"{name}: {np.mean(labels != truth):.1%} wrong")
    figure.savefig(Path(__file__).parents[1] / "docs/images/segmentation.jpg", dpi=110)


if __name__ == "__main__":
    main()
