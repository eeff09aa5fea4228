"""Running a job over folders of images, so that a run can fail in part, stop, and resume."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
