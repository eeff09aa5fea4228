"""Asking for files. Each question gives None, or no paths, if it is cancelled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QFileDialog, QWidget

IMAGES = "Images (*.png *.jpg *.jpeg *.bmp *.tif *.tiff *.gif *.webp *.pgm *.ppm);;All files (*)"
MASKS = "Masks (*.png *.bmp *.tif *.tiff *.gif *.geojson *.json *.gpkg *.shp);;All files (*)"
PROJECTS = "Projects (*.hmtseg)"
ANY_PROJECTS = "Projects and strokes (*.hmtseg *.npz)"
MODELS = "Models (*.joblib);;All files (*)"


class Dialogs:
    """Each starts in the folder of the last answer."""

    def __init__(self, parent: QWidget) -> None:
        self._parent, self._folder = parent, Path.cwd()

    def then(self, command: Callable[[Any], Any], ask: Any, *question: Any) -> Callable[[], Any]:
        """What asks, and then gives the answer to ``command``, if there is one."""
        return lambda: (answer := ask(*question)) and command(answer)

    def files(self, title: str, kinds: str) -> list[Path]:
        return self._ask(title, QFileDialog.FileMode.ExistingFiles, kinds)

    def file(self, title: str, kinds: str, start: Path | None = None) -> Path | None:
        return next(iter(self._ask(title, QFileDialog.FileMode.ExistingFile, kinds, start)), None)

    def folder(self, title: str) -> Path | None:
        return next(iter(self._ask(title, QFileDialog.FileMode.Directory, "")), None)

    def new_file(self, title: str, kinds: str, name: str) -> Path | None:
        return next(iter(self._ask(title, QFileDialog.FileMode.AnyFile, kinds, Path(name))), None)

    def _ask(
        self, title: str, mode: QFileDialog.FileMode, kinds: str, start: Path | None = None
    ) -> list[Path]:
        dialog = QFileDialog(self._parent, title, str(self._folder / (start or "")), kinds)
        dialog.setFileMode(mode)
        if start and mode == QFileDialog.FileMode.AnyFile:
            # The dialog adds the suffix itself, so that it asks before replacing the right file.
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
            dialog.setDefaultSuffix(start.suffix[1:])
        paths = list(map(Path, dialog.selectedFiles())) if dialog.exec() else []
        dialog.deleteLater()
        if paths and not (start and start.is_absolute()):
            self._folder = paths[0].parent
        return paths
