"""Store one model of each kind, with its results, for a new format version.

Run ``python -m tests.saved_models.write`` once, when the format version rises. Stored files are
never written again: every later release must open them.
"""

from pathlib import Path

import joblib
import numpy as np

import hmtseg_sklearn as hmt
from hmtseg_sklearn._persistence import FORMAT_VERSION
from tests.textures import PATCHES, halves, scribble, stripes


def main():
    image, truth = halves((41, 67))
    colour = np.dstack([image, np.roll(image, 1, axis=0), image // 2])
    segmenter, published = (
        hmt.BoundaryRefinementSegmenter,
        hmt.BoundaryRefinementSegmenter.as_published,
    )
    complex_model = hmt.HMTTextureModel(2, wavelet="dtcwt", emission="gaussian")
    labelling = ["predict", "predict_proba"]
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
        "clusters": (hmt.TextureClusterer(2).fit([halves((64, 96))[0]]), image, ["predict"]),
        "defects": (
            hmt.TextureAnomalyDetector().fit([stripes(0, (96, 96))]),
            image,
            ["decision_function", "predict"],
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
