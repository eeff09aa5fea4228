"""``hmtseg paint``."""

import os
import sys
from argparse import Namespace
from importlib.util import find_spec

from .. import io

QT_BINDINGS = ("PySide6", "PyQt6", "PyQt5")


def run(args: Namespace) -> None:
    if not (find_spec("napari") and any(map(find_spec, QT_BINDINGS))):
        raise ValueError(
            "Painting needs the napari extra: in the hmtseg-sklearn folder, run "
            'pip install ".[napari]".'
        )
    if args.images:
        io.list_images(args.images)  # a mistyped name should not wait for a window
    # Without a screen, Qt aborts the process.
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise ValueError("Painting needs a screen, and neither DISPLAY nor WAYLAND_DISPLAY is set.")

    import napari

    from ..napari import paint

    viewer = paint(args.images, n_jobs=args.jobs)
    napari.run()
    del viewer
