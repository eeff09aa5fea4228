"""The napari plugin: paint strokes, and see the result. It needs the ``napari`` extra."""

import lazy_loader

# Names are imported on first use, so that napari can list the plugin without loading it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
