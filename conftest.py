"""Settings for the tests and for the examples in docstrings."""

import os
import sys
from importlib.util import find_spec

import matplotlib.pyplot as plt
import pytest

plt.switch_backend("agg")

# The window's modules have no examples, and cannot be imported without Qt.
collect_ignore = ["hmtseg_sklearn/napari/_viewer"]
# These download a network, so they run only if they are named.
collect_ignore.append("tests/deep")
# Where the real viewer cannot open, its tests run only if they are named, and then fail.
_has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
if not (_has_screen and find_spec("napari") and find_spec("pytestqt")):
    collect_ignore.append("tests/viewer")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
