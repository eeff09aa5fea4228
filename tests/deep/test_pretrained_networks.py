"""`PretrainedFeatures` with the real DINOv2-small, and with tiny networks of other families.

These need the deep extra and the hub, so they run only when named: see `.ci/deep`.
"""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from hmtseg_sklearn import PretrainedFeatures
from hmtseg_sklearn._features import network
from hmtseg_sklearn.datasets import load_sample_mosaic
from tests.colon import draw_strokes
from tests.files import save

SAMPLE = load_sample_mosaic((256, 256))
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
STAGES = {"hidden_sizes": [4, 4, 8, 16], "depths": [1] * 4}


@pytest.fixture(scope="module")
def dino():
    return PretrainedFeatures().fit(SAMPLE.patches)


def save_tiny(folder, kind, seed=0, **settings):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **settings)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder


def test_a_window_gets_the_features_of_the_librarys_own_recipe(dino):
    rgb = np.dstack([SAMPLE.image[:70, :98], SAMPLE.image[70:140, :98], SAMPLE.image[:70, 98:196]])
    processor = transformers.AutoImageProcessor.from_pretrained(dino.model)
    inputs = processor(rgb, do_resize=False, do_center_crop=False, return_tensors="pt")
    with torch.no_grad():
        tokens = transformers.AutoModel.from_pretrained(dino.model)(**inputs).last_hidden_state
    found = network.load_network(dino.model, None)(rgb / np.float32(255))
    assert_allclose(found, tokens[0, 1:].reshape(5, 7, 384), atol=2e-3)


def test_a_linear_classifier_tells_textures_apart_from_patches(dino):
    rows = [x.reshape(-1, 384) for x in dino.transform([x[:128, :128] for x in SAMPLE.patches])]
    classifier = LogisticRegression().fit(np.vstack(rows), np.repeat(SAMPLE.names, len(rows[0])))
    [maps] = dino.transform([SAMPLE.image])
    assert (maps.shape, maps.dtype) == ((18, 18, 384), np.float32)
    centres = ((np.arange(18) + 0.5) * 256 / 18).astype(int)
    truth = SAMPLE.truth[np.ix_(centres, centres)]
    assert classifier.score(maps.reshape(-1, 384), truth.ravel()) > 0.8


def test_a_tile_gets_the_whole_images_features(dino):
    image = load_sample_mosaic((1024, 64)).image
    whole, tile = dino.transform([image, image[256:]])
    assert_array_equal(tile[18:], whole[36:])


def test_threads_and_clones_share_one_load(dino, monkeypatch):
    [expected], loads = dino.transform([SAMPLE.image[:64, :64]]), []
    original = network.Network
    monkeypatch.setattr(network, "Network", lambda *x: loads.append(x) or original(*x))
    network._loaded.cache_clear()

    def run(_):
        return clone(dino).fit(SAMPLE.patches).transform([SAMPLE.image[:64, :64]])[0]

    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(run, range(4))), [expected] * 4, atol=1e-4)
    assert len(loads) == 1


def test_it_is_saved_by_name_and_opens_in_a_new_process_with_no_network(dino, tmp_path):
    assert re.fullmatch("[0-9a-f]{40}", dino.revision_)
    image = SAMPLE.image[:40, :40]
    joblib.dump((dino, image, dino.transform([image])), tmp_path / "saved")
    assert (tmp_path / "saved").stat().st_size < 30_000
    script = (
        "import joblib, sys, numpy as np; dino, image, expected = joblib.load('saved');"
        "assert 'torch' not in sys.modules;"
        "np.testing.assert_allclose(dino.transform([image]), expected, atol=1e-4)"
    )
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


def test_a_folder_may_stand_in_for_the_hub(dino, tmp_path):
    patterns = ["*.json", "*.safetensors"]
    cached = snapshot_download(dino.model, revision=dino.revision_, allow_patterns=patterns)
    X = [SAMPLE.image[:40, :40]]
    moved = (
        clone(dino).fit(SAMPLE.patches).set_params(model=shutil.copytree(cached, tmp_path / "a"))
    )
    assert_array_equal(moved.transform(X), dino.transform(X))


@pytest.mark.parametrize(
    "kind, settings, stride",
    [
        ("vit", SMALL, 16),
        ("dinov2_with_registers", SMALL | {"patch_size": 14}, 14),
        ("dinov3_vit", SMALL | {"num_register_tokens": 4}, 16),
        ("resnet", STAGES, 32),
        ("convnext", STAGES, 32),
    ],
)
def test_other_families_see_a_spot_in_its_own_cell(tmp_path, kind, settings, stride):
    features = PretrainedFeatures(save_tiny(tmp_path, kind, **settings)).fit([SAMPLE.image])
    assert (features.stride_, features.revision_) == (stride, None)
    spotted = SAMPLE.image.copy()
    spotted[66:76, 194:204] = 255
    before, after = features.transform([SAMPLE.image, spotted])
    change = np.abs(after - before).sum(axis=2)
    place = (np.array(np.unravel_index(change.argmax(), change.shape)) + 0.5) * 256 / len(change)
    assert before.shape[2] == 16
    assert_allclose(place, [71, 199], atol=stride)


def test_a_folder_that_was_written_again_is_refused_until_a_new_fit(tmp_path):
    X = [SAMPLE.image[:64, :64]]
    features = PretrainedFeatures(save_tiny(tmp_path, "vit", **SMALL))
    before = features.fit_transform(X)
    save_tiny(tmp_path, "vit", seed=1, **SMALL)
    with pytest.raises(ValueError, match="fit again"):
        features.transform(X)
    assert not np.allclose(features.fit_transform(X), before)


def test_models_that_give_no_grid_are_refused(tmp_path):
    for kind, message in [("vit_mae", "not a grid"), ("bert", "for images")]:
        with pytest.raises(ValueError, match=message):
            PretrainedFeatures(save_tiny(tmp_path / kind, kind, **SMALL)).fit([SAMPLE.image])
    with pytest.raises(ValueError, match="safetensors"):
        PretrainedFeatures(tmp_path).fit([SAMPLE.image])
    with pytest.raises(ValueError, match="no folder"):
        PretrainedFeatures(tmp_path / "absent").fit([SAMPLE.image])


def test_a_folders_own_code_is_not_run(tmp_path):
    save_tiny(tmp_path, "vit", **SMALL)
    (tmp_path / "own.py").write_text("raise SystemExit('The code was run.')")
    (tmp_path / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.A", "AutoModel": "own.B"}}'
    )
    with pytest.raises(ValueError, match="custom code"):
        PretrainedFeatures(tmp_path).fit([SAMPLE.image])


def test_the_command_fits_and_runs_a_model_that_names_its_network(hmtseg):
    strokes = draw_strokes((512, 512)) + 1
    save("a.png", data.immunohistochemistry())
    save("mask.png", strokes.astype(np.uint8))
    options = "--ignore-label", 0, "--pretrained", "-o", "model"
    assert "classifier" in hmtseg("fit", "a.png", "--masks", "mask.png", *options)
    assert Path("model").stat().st_size < 2**20  # the network's weights would be 80 times that
    hmtseg("predict", "model", "a.png", "-o", "out")
    [path] = Path("out").glob("a*")
    assert np.mean((np.array(Image.open(path)) == strokes)[strokes > 0]) > 0.93


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    """Those that need the extra are marked ``py``, which the other tests pass over."""
    text = (Path(__file__).parents[2] / "docs" / "features.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    blocks, namespace = re.findall(r"^```py\n(.*?)^```", text, re.MULTILINE | re.DOTALL), {}
    assert blocks
    for block in blocks:
        exec(block, namespace)
