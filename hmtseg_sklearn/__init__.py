"""Texture segmentation and contour sketches with wavelet hidden Markov trees."""

import lazy_loader

# Names are imported on first use, so that `hmtseg --help` does not wait for scikit-learn and Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
