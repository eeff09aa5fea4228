"""Opening a viewer with the panel in it."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import napari

from .._core.storage import SUFFIXES


def paint(paths: Sequence[str | PathLike[str]] = (), *, n_jobs: int = -1) -> Any:
    """Open napari with the plugin. A script must then call ``napari.run()``.

    Parameters
    ----------
    paths : path, or sequence of paths
        Images, folders of them, or a project. By default, the sample data.
    n_jobs : int, default=-1
        Threads; -1 is all cores.

    Returns
    -------
    napari.Viewer
    """
    given = list(map(Path, [paths] if isinstance(paths, str | PathLike) else paths))
    images = [path for path in given if path.suffix.lower() not in SUFFIXES]
    if len(given) - len(images) > 1:
        raise ValueError("Give one project at most; each holds the strokes of many images.")
    viewer = napari.Viewer(title="hmtseg")
    _, widget = viewer.window.add_plugin_dock_widget("hmtseg-sklearn", "Paint")
    widget.bench.n_jobs = n_jobs
    if images:
        widget.commands.open_images(images)
    for path in set(given) - set(images):
        widget.commands.open_project(path)
    if not given:
        widget.commands.open_sample()
    return viewer
