"""One workbench for each viewer, which outlives the panel so that every stroke is backed up."""

import inspect
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from .commands import Commands
from .folder import FolderRun
from .followers import Objects
from .points import Points
from .tracing import Contours
from .workbench import Workbench


@dataclass
class Plugin:
    bench: Workbench
    commands: Commands
    folder_run: FolderRun
    objects: Objects
    points: Points
    contours: Contours


_PLUGINS: WeakValueDictionary[int, Plugin] = WeakValueDictionary()


def plugin_of(viewer: Any) -> Plugin:
    # napari hands plugins a proxy, which makes a new object of a layer at each access.
    viewer = inspect.unwrap(viewer)
    if (plugin := _PLUGINS.get(id(viewer))) is None:
        bench = Workbench(viewer)
        parts = Commands(bench), FolderRun(bench), Objects(bench), Points(bench), Contours(bench)
        plugin = _PLUGINS[id(viewer)] = Plugin(bench, *parts)
        # napari holds a method weakly but a function strongly, so this lasts as the viewer does.
        viewer.layers.events.inserted.connect(lambda _: plugin)
    return plugin
