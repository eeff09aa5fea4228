"""The windows that trees are drawn from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hmtseg_sklearn import HMTTextureModel
from hmtseg_sklearn._grid.planes import Channels
from hmtseg_sklearn._hmt.samples import Region, sample_strip


@pytest.mark.parametrize("n_pixels", [2**7, 2**14], ids=["a few windows", "overlapping windows"])
@pytest.mark.parametrize("smooth_fill", [False, True])
def test_many_bands_give_the_windows_of_their_components(smooth_fill, n_pixels):
    rng = np.random.default_rng(0)
    bands, basis = rng.normal(size=(40, 48, 12)), rng.normal(size=(2, 12))
    bands[10:14, 20:30, 5] = np.nan
    components = (bands - 3) @ basis.T
    codes = np.where(np.isnan(components[..., 0]), -1, 0)
    layout = HMTTextureModel().fit([components])._layout()

    def strip(image, centre, basis):
        regions, channels = [Region(image, codes, 0)], Channels(centre, basis, smooth_fill)
        return sample_strip(
            regions, channels, layout, n_pixels, True, False, np.random.default_rng(0)
        )

    found, expected = strip(bands, np.full(12, 3.0), basis), strip(components, [0, 0], np.eye(2))
    assert_allclose(found.planes, expected.planes, atol=1e-4)
    for ours, theirs in zip(found.observed, expected.observed, strict=True):
        assert_array_equal(ours, theirs)
