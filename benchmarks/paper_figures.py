"""Figures 3 and 5 of Mor and Aladjem: grass against sand, and sea against ground.

    python -m benchmarks.paper_figures PICTURES FOLDER

PICTURES holds grass.png, sand.png and aerial_san_francisco.png, from the USC-SIPI database.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from skimage.color import rgb2gray
from skimage.io import imread

from hmtseg_sklearn import BoundaryRefinementSegmenter

published = BoundaryRefinementSegmenter.as_published


def _save(rows: list[dict[str, np.ndarray]], path: Path) -> None:
    size = 2.6 * len(rows[0]), 2.8 * len(rows)
    figure, axes = plt.subplots(len(rows), len(rows[0]), figsize=size, layout="constrained")
    panels = [panel for row in rows for panel in row.items()]
    for ax, (title, picture) in zip(axes.flat, panels, strict=True):
        ax.imshow(picture, cmap="gray", interpolation="nearest")
        ax.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=110)


def grass_and_sand(pictures: Path, path: Path) -> None:
    grass, sand = imread(pictures / "grass.png"), imread(pictures / "sand.png")
    rows, columns = np.indices((256, 256))
    truth = np.hypot(rows - 128, columns - 128) < 80
    mosaic = np.where(truth, sand[256:, :256], grass[256:, :256])
    training = [grass[:256], sand[:256]], [0, 1]
    [scales] = published().fit(*training).predict_scales([mosaic])
    [default] = BoundaryRefinementSegmenter().fit(*training).predict([mosaic])
    top = {"Grass": grass[:256, :256], "Sand": sand[:256, :256], "Mosaic": mosaic, "Truth": truth}
    raw = {f"Raw, {2**s}×{2**s}": maps.raw for s, maps in scales.items()}
    fused = {f"Refined, {2**s}×{2**s}": maps.fused for s, maps in scales.items()}
    _save([top | {"Our defaults": default}, raw, fused], path)


def sea_and_ground(pictures: Path, path: Path) -> None:
    photo = rgb2gray(imread(pictures / "aerial_san_francisco.png"))
    training = [photo[330:586, 600:856], photo[700:956, 200:456]], [0, 1]
    models = {
        "HMTseg": published(fusion="hmtseg", finest_scale=1),
        "Boundary refinement": published(finest_scale=1),
        "Our defaults": BoundaryRefinementSegmenter(),
    }
    for model in models.values():
        model.fit(*training)
    rows = [
        {"Photograph": image} | {name: model.predict([image])[0] for name, model in models.items()}
        for image in (photo[60:316, 490:746], photo)
    ]
    _save(rows, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    grass_and_sand(args.pictures, args.folder / "figure-3.png")
    sea_and_ground(args.pictures, args.folder / "figure-5.png")


if __name__ == "__main__":
    main()
