import os

import dask.array as da
import joblib
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from hmtseg_sklearn import BoundaryRefinementSegmenter, DTCWTTransformer, distributed
from hmtseg_sklearn.datasets import load_sample_mosaic
from hmtseg_sklearn.model_selection import patch_folds

AGREEMENT = 0.999


@pytest.fixture(scope="module")
def sample():
    sample = load_sample_mosaic((701, 650), n_regions=20)
    sample.patches = [patch[:128, :128] for patch in sample.patches]
    return sample


@pytest.fixture(scope="module")
def segmenter(sample):
    return BoundaryRefinementSegmenter(random_state=0).fit(sample.patches, [0, 1, 2])


@pytest.fixture(scope="module")
def whole(sample, segmenter):
    return segmenter.predict([sample.image])[0]


@pytest.mark.parametrize("chunks", [256, (333, 217), 37, -1, ((1, 400, 300), (649, 1))], ids=str)
def test_any_chunks_give_the_whole_images_labels(sample, segmenter, whole, chunks):
    image = da.from_array(sample.image, chunks)
    labels = distributed.predict(segmenter, image)
    assert (labels.chunks, labels.dtype) == (image.chunks, whole.dtype)
    assert (labels.compute() == whole).mean() >= AGREEMENT


def test_probabilities(sample, segmenter):
    lazy = distributed.predict(segmenter, da.from_array(sample.image, 300), "predict_proba")
    [expected] = segmenter.predict_proba([sample.image])
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert np.isclose(lazy.compute(scheduler="sync"), expected, atol=0.01).mean() >= AGREEMENT


def test_a_pipeline_on_colour_with_string_labels(sample):
    def colour(image):
        return np.dstack([image, image[::-1, ::-1] // 8, 255 - image])

    pipeline = make_pipeline(
        FunctionTransformer(lambda X: [image / 255 for image in X]),
        DTCWTTransformer(output="pyramid"),
        BoundaryRefinementSegmenter(),
    ).fit([colour(patch) for patch in sample.patches], sample.names)
    image = colour(sample.image)
    lazy = da.from_array(image, (350, 330, 1))
    assert (
        distributed.predict(pipeline, lazy).compute() == pipeline.predict([image])[0]
    ).mean() >= AGREEMENT
    assert distributed.predict(pipeline, lazy, "predict_proba")[:9, :9].compute().shape == (9, 9, 3)


@pytest.mark.parametrize("masked", [False, True])
def test_missing_pixels_may_fill_whole_chunks(sample, segmenter, masked):
    image = sample.image.astype(np.float32)
    image[:, :500] = np.nan
    image = np.ma.masked_invalid(image) if masked else image
    labels = distributed.predict(segmenter, da.from_array(image, 220)).compute()
    assert (labels[:, :500] == -1).all()
    assert (labels == segmenter.predict([image])[0]).mean() >= AGREEMENT


def test_the_range_is_judged_lazily_on_the_whole_image(sample, segmenter):
    dim_corner = sample.image.astype(float)
    dim_corner[:500, :500] /= 255
    distributed.predict(segmenter, da.from_array(dim_corner, 220)).compute()
    for image in (da.from_array(sample.image / 255, 220), da.from_array(sample.image, 220) / 255):
        labels = distributed.predict(segmenter, image)
        with pytest.raises(ValueError, match="check_range"):
            labels[-1, -1].compute()
    unchecked = clone(segmenter).set_params(check_range=False).fit(sample.patches, [0, 1, 2])
    distributed.predict(unchecked, image)[0, 0].compute()


def test_no_chunk_is_held_while_the_range_is_judged(sample, segmenter, monkeypatch):
    events = []

    def read(chunk):
        events.append("read")
        return chunk

    monkeypatch.setattr(type(segmenter), "check_value_range", lambda *_: events.append("judge"))
    image = da.from_array(sample.image, 400).map_blocks(read, meta=sample.image[:0, :0])
    labels = distributed.predict(segmenter, image[1:].rechunk(300))
    assert "read" not in events
    events.clear()
    labels.compute()
    assert events == ["read"] * 4 + ["judge"] + ["read"] * 4


def test_bad_arguments_are_refused_at_once(sample, segmenter):
    image = da.from_array(sample.image)
    for arguments, message in [
        ((segmenter, sample.image), "from_array"),
        ((segmenter, image, "score"), "method"),
        ((segmenter, da.dstack([image] * 3)), "3 channel"),
        ((segmenter, da.stack([image] * 3)), "channels first"),
        ((segmenter, image[image[:, 0] > 9]), "compute_chunk_sizes"),
        ((clone(segmenter), image), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            distributed.predict(*arguments)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_zarr_to_zarr_on_a_cluster(client, sample, segmenter, whole, tmp_path):
    zarr.create_array(tmp_path / "image.zarr", data=sample.image, chunks=(250, 250))
    labels = distributed.predict(segmenter, da.from_zarr(tmp_path / "image.zarr"))
    client.compute(labels.to_zarr(tmp_path / "labels.zarr", compute=False), sync=True)
    assert (zarr.open_array(tmp_path / "labels.zarr")[:] == whole).mean() >= AGREEMENT


def test_an_image_persisted_on_a_cluster(client, sample, segmenter, whole):
    labels = distributed.predict(segmenter, client.persist(da.from_array(sample.image, 400)))
    assert (client.compute(labels, sync=True) == whole).mean() >= AGREEMENT


def test_a_search_on_joblibs_dask_back_end(client, sample):
    X, y, cv = patch_folds(sample.patches, sample.names, n_splits=2, region_size=40)
    segmenter = BoundaryRefinementSegmenter(random_state=0)
    search = GridSearchCV(segmenter, {"coarse_scale": [2, 3]}, cv=cv, refit=False)
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config("dask", client=client):
        search.set_params(n_jobs=2).fit(X, y)
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected)


def test_killing_a_worker_halfway_changes_no_label(client, sample, segmenter, tmp_path):
    def die_once(chunk, block_id):
        if block_id == (1, 1) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return chunk

    labels = distributed.predict(segmenter, da.from_array(sample.image, 250))
    survived = client.compute(labels.map_blocks(die_once, meta=labels._meta), sync=True)
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(survived, labels.compute(scheduler="sync"))
    client.wait_for_workers(2)
