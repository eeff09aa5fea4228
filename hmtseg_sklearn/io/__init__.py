"""Reading images and labels from users' files, and writing results that keep what those had."""

import lazy_loader

# Names are imported on first use, so that a plain picture waits for no GDAL, Zarr or Dask.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
