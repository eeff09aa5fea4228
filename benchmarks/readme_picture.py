"""Draw the README's picture: ``python -m benchmarks.readme_picture``."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image, ImageDraw
from skimage import data

from hmtseg_sklearn import BoundaryRefinementSegmenter
from hmtseg_sklearn.plotting import SegmentationDisplay

from .peers import filter_forest

# Model-labelled, as lines through (x, y) points.
STROKES = {
    "gland": [
        [(30, 60), (110, 170), (220, 220)],
        [(400, 40), (420, 160), (370, 250)],
        [(90, 320), (120, 400)],
    ],
    "lumen": [
        [(15, 310), (25, 380), (12, 470)],
        [(325, 105), (355, 160)],
        [(450, 410), (450, 450)],
    ],
    "stroma": [
        [(130, 270), (200, 330), (200, 450)],
        [(240, 290), (330, 290)],
        [(480, 40), (485, 250), (410, 350)],
    ],
}


def draw_strokes(shape: tuple[int, ...]) -> np.ndarray:
    canvas = Image.new("L", shape[1::-1])
    for number, lines in enumerate(STROKES.values(), 1):
        for line in lines:
            ImageDraw.Draw(canvas).line(line, number, width=5)
    return np.asarray(canvas).astype(int) - 1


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
