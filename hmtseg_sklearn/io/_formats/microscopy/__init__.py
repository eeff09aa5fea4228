"""The formats of microscopes and scanners, each through a library of the `microscopy` extra."""

from typing import Any

import numpy as np

from ..._raster import Box


class Copied:
    """A library's lazy or mapped array, whose parts stay valid once its file is closed."""

    def __init__(self, array: Any, dtype: Any) -> None:
        self.array, self.dtype = array, np.dtype(dtype).newbyteorder("=")

    def __getitem__(self, key: Box) -> np.ndarray:
        return np.array(self.array[key], self.dtype)
