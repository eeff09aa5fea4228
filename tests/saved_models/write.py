"""Store one model of each kind, with its results, for a new format version.

Run ``python -m tests.saved_models.write`` once, when the format version rises. Stored files are
never written again: every later release must open them.
"""

from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np

import hmtseg_sklearn as hmt
from hmtseg_sklearn._features import pretrained
from hmtseg_sklearn._persistence import FORMAT_VERSION
from tests.painted import SmallNetwork
from tests.textures import PATCHES, halves, mesh, scribble, stripes


@patch.object(pretrained, "load_network", lambda *_: SmallNetwork())
def main():
    image, truth = halves((41, 67))
    colour = np.dstack([image, np.roll(image, 1, axis=0), image // 2])
    segmenter, published = (
        hmt.BoundaryRefinementSegmenter,
        hmt.BoundaryRefinementSegmenter.as_published,
    )
    complex_model = hmt.HMTTextureModel(2, wavelet="dtcwt", emission="gaussian")
    labelling = ["predict", "predict_proba"]
    with_network = segmenter(features=hmt.PretrainedFeatures(), evidence={"classifier": 1})
    cells, walls = mesh(3, seed=0, shape=(72, 96))
    seam = np.ones((128, 128))
    seam[36:40, :48] = 0.5  # rare, but in every good image
    good = [seam * stripes(0, (128, 128), seed) for seed in range(5)]
    stained = seam[:64, :80] * stripes(0, (64, 80), seed=5)
    stained[:20, :20] /= 2
    cases = {
        "patches": (segmenter().fit(PATCHES, ["a", "b"]), image, labelling),
        "scribbles": (
            segmenter(class_weight={1: 2}, adapt=False).fit([colour], [scribble(truth)]),
            colour,
            labelling,
        ),
        "learned": (segmenter(evidence="learned").fit([image], [truth]), image, labelling),
        "published": (published().fit(PATCHES, [0, 1]), image, labelling),
        "hmtseg": (published(fusion="hmtseg").fit(PATCHES, [0, 1]), image, ["predict"]),
        "texture": (hmt.HMTTextureModel(3).fit(PATCHES[:1]), image, ["score_samples"]),
        "complex texture": (complex_model.fit(PATCHES[:1]), image, ["score_samples"]),
        "haar": (hmt.HaarTransformer().fit(PATCHES), image, ["transform"]),
        "dtcwt": (hmt.DTCWTTransformer().fit([colour]), colour, ["transform"]),
        "contours": (
            hmt.GHMTContourExtractor().fit([image]),
            truth * 200.0 + image / 16,
            ["transform"],
        ),
        "lines": (
            hmt.GHMTContourExtractor().fit([cells], [walls]),
            cells,
            ["transform", "predict"],
        ),
        "pyramid features": (hmt.PyramidFeatures().fit([image]), image[:17, :21], ["transform"]),
        "pretrained": (with_network.fit([image], [scribble(truth)]), image, labelling),
        "clusters": (hmt.TextureClusterer(2).fit([halves((64, 96))[0]]), image, ["predict"]),
        "defects": (
            hmt.TextureAnomalyDetector().fit(good),
            stained,
            ["decision_function", "predict", "score_images"],
        ),
    }
    stored = {
        name: (model, x, {method: getattr(model, method)([x])[0] for method in methods})
        for name, (model, x, methods) in cases.items()
    }
    with (Path(__file__).parent / f"format-{FORMAT_VERSION}.joblib").open("xb") as file:
        joblib.dump(stored, file, compress=("xz", 6))


if __name__ == "__main__":
    main()
