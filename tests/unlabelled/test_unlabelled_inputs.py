"""What the clusterer and the detector share: inputs, tiles, threads and saving."""

import pickle
import pickletools
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from hmtseg_sklearn import HaarTransformer, TextureAnomalyDetector, TextureClusterer, io
from hmtseg_sklearn._unlabelled import sampling
from hmtseg_sklearn._unlabelled.format import RECORDS
from tests.textures import halves, paint

IMAGE, _ = halves((96, 128))


@pytest.fixture(scope="module", params=[TextureClusterer(2), TextureAnomalyDetector()], ids=str)
def model(request):
    return clone(request.param).set_params(n_jobs=1).fit([IMAGE])


def respond(model, image):
    return getattr(model, "score_samples", model.predict)([image])[0]


def agreement(first, second):
    return np.isclose(first, second, rtol=0, atol=0.05, equal_nan=True).mean()


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (1, 64), (25, 31), (129, 255)])
def test_results_have_the_images_size(model, shape):
    result = respond(model, halves(shape)[0])
    assert result.shape == shape
    assert np.isfinite(result).all()


def test_an_array_gives_an_array_and_a_list_a_list(model):
    assert model.predict(np.stack([IMAGE, IMAGE])).shape == (2, 96, 128)
    assert [x.shape for x in model.predict([IMAGE, IMAGE[:50]])] == [(96, 128), (50, 128)]


@pytest.mark.parametrize("change", [lambda x: x * 1e-8, lambda x: x * 1e8, lambda x: x + 3e4])
def test_units_do_not_matter(model, change):
    changed = change(IMAGE.astype(float))
    assert agreement(respond(clone(model).fit([changed]), changed), respond(model, IMAGE)) > 0.99


def test_other_units_than_at_fit_are_refused(model):
    assert_array_equal(respond(model, IMAGE.astype(">f4")), respond(model, IMAGE))
    with pytest.raises(ValueError, match="check_range=False"):
        model.predict([IMAGE / 255])


def test_tiles_and_threads_do_not_matter(model):
    image = paint(np.add.outer(np.arange(700), 3 * np.arange(90)) // 170 % 2).astype(float)
    image[300:340, 20:50], image[500:530] = np.nan, 0.5 * image[500:530]
    threaded = clone(model).set_params(n_jobs=2).fit([IMAGE])
    whole = respond(model, image)
    assert_array_equal(respond(threaded, image), whole)
    assert_allclose(respond(threaded.set_params(tile_size=16), image), whole, atol=1e-3)


def test_a_pickle_holds_only_arrays_and_builtins(model):
    saved = pickle.dumps(model)
    names = {str(argument) for _, argument, _ in pickletools.genops(saved)}
    assert not [name for name in names if "sklearn." in name]
    assert_array_equal(respond(pickle.loads(saved), IMAGE), respond(model, IMAGE))


def test_the_format_lists_every_field():
    for cls, listed in RECORDS.values():
        own = [field.name for field in fields(cls)] if is_dataclass(cls) else cls._fields
        assert set(own) == set(listed.split()), cls


def test_it_follows_a_transformer(model):
    pipeline = make_pipeline(HaarTransformer(output="pyramid"), clone(model)).fit([IMAGE])
    assert np.mean(pipeline.predict([IMAGE])[0] == model.predict([IMAGE])[0]) > 0.99


def test_another_pixel_size_gives_results_on_the_inputs_grid(model):
    fitted = clone(model).fit([io.Image(IMAGE, pixel_size=2e-6)])
    finer = io.Image(IMAGE.repeat(2, axis=0).repeat(2, axis=1), pixel_size=1e-6)
    assert np.mean(fitted.predict([finer])[0][::2, ::2] == model.predict([IMAGE])[0]) > 0.9


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (IMAGE, r"\[image\]"),
        ([], "no images"),
        ([IMAGE[:16, :16]], "needs at least .* there are 256"),
        ([np.tile(IMAGE[:1], 100)], "at least 8 pixels a side"),
        ([np.full((96, 96), np.nan)], "not missing"),
        ([np.zeros((20, 64, 64))], "volume.*2-D images only"),
        (np.zeros((1, 5, 64, 64, 3)), "volume.*2-D images only"),
        ([io.Image(np.zeros((70, 70, 9)), axes="ZYX")], "volume"),
    ],
)
def test_bad_images_are_refused(model, X, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(X)


def test_other_channels_than_at_fit_are_refused(model):
    with pytest.raises(ValueError, match=r"3 channel.*fitted on 1"):
        model.predict([np.dstack([IMAGE] * 3)])


@pytest.mark.parametrize("shapes", [[(3000, 4000)], [(40, 90_000)], [(200, 200)] * 300])
def test_fit_reads_a_bounded_sample(shapes):
    found = sampling.sample_cells([np.broadcast_to(np.uint8(0), (*shape, 1)) for shape in shapes])
    assert 0.7 < sum(sheet.usable().sum() for sheet in found) / sampling.MAX_PIXELS < 1.3
    assert sum(sheet.image.size for sheet in found) < 2.3 * sampling.MAX_PIXELS
