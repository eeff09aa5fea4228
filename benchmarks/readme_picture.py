"""Draw the README's picture: ``python -m benchmarks.readme_picture``."""

from pathlib import Path

import matplotlib.pyplot as plt
from skimage import data

from hmtseg_sklearn import BoundaryRefinementSegmenter
from hmtseg_sklearn.plotting import SegmentationDisplay
from tests.colon import STROKES, draw_strokes

from .peers import filter_forest


def main() -> None:
    image = data.immunohistochemistry()
    strokes = draw_strokes(image.shape)
    models = {
        "A forest on ilastik's filters": filter_forest(1, dense=False),
        "hmtseg-sklearn": BoundaryRefinementSegmenter(),
    }
    figure, (first, *others) = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
    SegmentationDisplay.from_predictions(image, strokes, ax=first, alpha=1, legend=False)
    first.set_title("Nine strokes on a section of colon")
    for ax, (name, model) in zip(others, models.items(), strict=True):
        [labels] = model.fit([image], [strokes]).predict([image])
        SegmentationDisplay.from_predictions(
            image, labels, ax=ax, names=dict(enumerate(STROKES)), legend=ax is others[-1]
        )
        ax.set_title(name)
    figure.savefig(Path(__file__).parents[1] / "docs/images/segmentation.jpg", dpi=100)


if __name__ == "__main__":
    main()
