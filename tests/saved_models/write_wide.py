"""Store segmenters that between them read every constant of `predict`, with their results.

Run ``python -m tests.saved_models.write_wide`` once, when a format is frozen.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
from PIL import Image
from sklearn.pipeline import make_pipeline

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import DTCWTTransformer, HMTTextureModel, PyramidFeatures
from hmtseg_sklearn._cli import main as hmtseg
from hmtseg_sklearn._persistence import FORMAT_VERSION
from hmtseg_sklearn.datasets import make_scribbles
from tests.changes import blur, changed, noise
from tests.saved_models.scenes import LOOKS, look, results, scene, with_holes


def from_the_command(image, truth):
    paints = np.array([[255, 0, 0], [0, 128, 0], [0, 0, 255], [255, 255, 0], [0, 255, 255]], "u1")
    with TemporaryDirectory() as folder:
        files = [str(Path(folder, name)) for name in ("a.png", "mask.png", "model")]
        Image.fromarray(image).save(files[0])
        Image.fromarray(paints[truth]).save(files[1])
        hmtseg(["fit", files[0], "--masks", files[1], "--no-adapt", "-o", files[2]])
        return joblib.load(files[2])


def stack(image):
    return np.array([np.roll(image, step, axis=0) for step in range(4)])


def main():
    classes = list(range(len(LOOKS)))
    patches = [look(code, (64, 64), seed=code) for code in classes]
    grey = [patch[:, :, 0] for patch in patches]
    grey[3] = grey[3][:18, :18]  # too few nodes to trust its coarsest level
    colour, truth = scene((160, 160), seed=1)
    small = scene((101, 119), seed=2)[0]
    wide = scene((70, 560), seed=3)[0]
    hot = small[:, :, 0].astype(np.float32)
    hot[50, 50] = 1e30
    bands = [np.dstack([x, np.roll(x[:, :, :2], 1, axis=0)]) for x in (colour, small)]
    plain = partial(Segmenter, adapt=False)  # the variants would make the file ten times as large
    few = HMTTextureModel(3)
    weights = {"b": 3.0, "d": 0.5}
    pipeline = make_pipeline(DTCWTTransformer(output="pyramid"), plain(HMTTextureModel(2)))
    smooth = [changed(x, blur(0.4)) for x in grey[:3]]
    strokes = make_scribbles(truth, random_state=0)
    speckle = np.random.default_rng(0).gamma(3, 1 / 3, truth.shape)
    radar = 10 ** (colour[:, :, 0] / 40 - 5) * speckle
    mixed = np.random.default_rng(0).normal(size=(3, 20))
    many_bands = [(x @ mixed + np.roll(x, 1, axis=0) @ mixed[:, ::-1]) for x in (colour, small)]
    cases = {
        "strokes": (
            Segmenter(few, evidence={"pixels": 1}, tile_size=200).fit([colour], [strokes]),
            with_holes(wide),
        ),
        "blend": (
            plain(few, evidence={"hmt": 1, "pixels": 0.5}, smoothness=0.4).fit([colour], [strokes]),
            small,
        ),
        "own features": (
            plain(few, features=PyramidFeatures(), evidence={"pixels": 1, "classifier": 1}).fit(
                [colour], [strokes]
            ),
            with_holes(small),
        ),
        "radar": (plain(few).fit([radar], [strokes]), radar[:101, :119]),
        "many bands": (
            plain(HMTTextureModel(1)).fit(many_bands[:1], [strokes]),
            many_bands[1][:40, :50].astype(np.float32),
        ),
        "tiles and holes": (
            plain(tile_size=200, class_weight=weights).fit(grey, list("abcde")),
            with_holes(wide[:, :, 0]),
        ),
        "learned in colour": (
            plain(few, evidence="learned", tile_size=200).fit([colour], [truth]),
            with_holes(wide),
        ),
        "learned from patches": (plain(few, evidence="learned").fit(grey, classes), hot),
        "five bands": (plain(HMTTextureModel(2)).fit(bands[:1], [truth]), bands[1]),
        "dtcwt pipeline": (pipeline.fit(grey[:3], classes[:3]), small[:, :, 0]),
        "coarse": (plain(few, coarse_scale=4).fit(grey, classes), with_holes(small[:, :, 0])),
        "deep and weakly smoothed": (
            plain(HMTTextureModel(2, n_levels=4), smoothness=0.4).fit(grey, classes),
            small[:, :, 0],
        ),
        "smoothed raw": (plain(few, evidence="raw").fit(grey, classes), small[:, :, 0]),
        "hmtseg": (Segmenter.as_published(fusion="hmtseg").fit(grey, classes), small[:, :, 0]),
        "published": (Segmenter.as_published().fit(patches, classes), with_holes(small)),
        "command": (from_the_command(colour, truth), small),
        "brighter and noisier": (
            Segmenter(HMTTextureModel(1), adapt=True).fit(patches[:3], classes[:3]),
            changed(1.1 * wide[:, :300], noise(9)),
        ),
        "softer": (Segmenter(few).fit(grey[:3], classes[:3]), changed(wide[:, :300, 0], blur(0.6))),
        "sharper": (
            Segmenter(few).fit([changed(x, blur(0.7)) for x in smooth], [0, 1, 2]),
            np.hstack(smooth),
        ),
        "turned": (
            plain(HMTTextureModel(2), rotation_invariant=True).fit(grey[:3], classes[:3]),
            small[:, :, 0],
        ),
        "volume": (
            plain(few, evidence="learned", ndim=3, spacing=(2, 1, 1)).fit(
                [stack(colour[..., 0])], [stack(truth)]
            ),
            with_holes(stack(small[:70, :90, 0]).transpose(1, 2, 0)).transpose(2, 0, 1),
        ),
    }
    stored = {name: (model, x, results(model, x)) for name, (model, x) in cases.items()}
    with (Path(__file__).parent / f"format-{FORMAT_VERSION}-wide.joblib").open("xb") as file:
        joblib.dump(stored, file, compress=("xz", 6))


if __name__ == "__main__":
    main()
