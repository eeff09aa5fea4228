"""What the buttons do, once their dialogs have been answered."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ... import io
from .._core import advice, batch, masks
from .._core.learning import load_pretrained, load_segmenter
from .._core.opening import Opened, open_file
from .._core.picture import Key
from .._core.results import Request
from .._core.strokes import Strokes
from . import geometry
from .overlays import STROKES
from .workbench import Workbench


class Commands:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._places: list[advice.Place] = []
        self._advised: Request | None = None

    def _later(
        self, title: str, prepare: Callable[[], Callable[[], Any]], then: Callable[[Any], None]
    ) -> None:
        """``prepare`` takes what the work needs when its turn comes; ``then`` gets its outcome."""

        def on_outcome(outcome: Any) -> None:
            if outcome is not None:
                then(outcome)

        with self._bench.action():
            self._bench.when_current(lambda: self._bench.task.start(title, prepare(), on_outcome))

    def open_sample(self) -> None:
        with self._bench.action():
            self._bench.viewer.open_sample("hmtseg-sklearn", "mosaics")

    def open_images(self, paths: Sequence[Path]) -> None:
        with self._bench.action():
            self._open_files(io.list_images(paths))

    def _open_files(self, paths: Sequence[Path]) -> None:
        """One file a turn, so that the first can be painted while the rest arrive."""
        bench, added = self._bench, []

        def add(file: Opened | None) -> None:
            if file is not None:
                added.append(bench.sources.add_file(file))
                bench.show(added[0] if len(added) == 1 else None)

        def begin(path: Path) -> None:
            if all(key.path != path.resolve() for key in bench.project.keys):
                bench.task.start(f"Opening {path.name}", partial(open_file, path), add)

        for path in paths:
            bench.when_current(partial(begin, path))

    def choose_class(self, number: int) -> None:
        """Put a class on the brush."""
        bench = self._bench
        layer = bench.overlays.layers.get(STROKES)
        if layer is not None and layer in bench.viewer.layers:
            bench.viewer.layers.selection.active = layer
            layer.selected_label, layer.visible = number, True
            layer.mode = layer.mode if layer.mode in ("fill", "polygon") else "paint"

    def add_class(self) -> None:
        with self._bench.action() as project:
            number = project.painting.free_number()
            project.edit(project.painting.with_class(number))
            self.choose_class(number)

    def remove_class(self, number: int) -> None:
        with self._bench.action() as project:
            project.act("removing the class", project.painting.without_class(number))
            self.choose_class(min(project.painting.classes, default=1))

    def clear_strokes(self) -> None:
        with self._bench.action() as project:
            key = self._bench.shown().picture.key
            project.act(
                "clearing the strokes", project.painting.with_strokes({key: Strokes(key.shape)})
            )

    def save_strokes(self, path: Path) -> None:
        with self._bench.action() as project:
            project.save(path)
            self._bench.say(f"Saved the strokes to {path.name}.")

    def open_strokes(self, path: Path) -> None:
        """Open a strokes file, and those of its images that are not open."""
        with self._bench.action() as project:
            keys = project.open(path)
            self.choose_class(min(project.painting.classes, default=1))
            self._open_files([key.path for key in keys if key.path and key.path.exists()])
            self._bench.when_current(self._name_absent)

    def _name_absent(self) -> None:
        project = self._bench.project
        absent: list[Key] = [key for key in project.painting.strokes if key not in project.keys]
        if absent:
            names = ", ".join(key.name for key in absent)
            self._bench.complain(f"Open these images to see their strokes: {names}.")

    def import_masks(self, paths: Sequence[Path]) -> None:
        bench, project = self._bench, self._bench.project
        self._later(
            "Reading masks",
            lambda: partial(masks.read_masks, paths, project.pictures, bench.shown().picture),
            lambda found: project.act("importing the masks", found.added_to(project.painting)),
        )

    def export_masks(self, folder: Path) -> None:
        bench, project = self._bench, self._bench.project

        def prepare() -> Callable[[], Any]:
            if not (painted := [picture for picture, _ in project.lesson.painted]):
                raise ValueError("No open image has strokes.")
            paths = masks.mask_paths(folder, painted)
            return partial(masks.write_masks, paths, project.painting, project.backups.copy)

        self._later(
            "Writing masks", prepare, lambda n: bench.say(f"Wrote {n} mask(s) to {folder}.")
        )

    def save_model(self, path: Path) -> None:
        bench, project = self._bench, self._bench.project

        def prepare() -> Callable[[], Any]:
            shown = bench.result and bench.result.request.picture
            seen = [x for x in project.pictures if x is shown or x.key in project.painting.strokes]
            return partial(batch.save_model, path, project.finished(), seen, project.backups.copy)

        def report(different: list[str]) -> None:
            flag = f" Give the command --axes {project.file_axes}." if project.file_axes else ""
            bench.say(f"Saved the model to {path.name}.{flag}")
            if different:
                bench.complain(
                    f"{bench.message} But the viewer's pixels or scale for {', '.join(different)} "
                    "are not those that the command reads from the file, so its labels may differ. "
                    "Open images reads files as the command does."
                )

        self._later("Saving", prepare, report)

    def load_model(self, path: Path) -> None:
        bench = self._bench

        def use(segmenter: Any) -> None:
            bench.project.use_loaded(segmenter)
            bench.say(
                f"Showing {path.name}. Painting will replace it with a model of your strokes."
            )

        self._later("Loading", lambda: partial(load_segmenter, path, bench.n_jobs), use)

    def use_pretrained(self, on: bool) -> None:
        """The setting changes only once the network is at hand."""

        def use(_: Any = None) -> None:
            self._bench.project.pretrained = on

        if on:
            self._later("Loading the pretrained network", lambda: load_pretrained, use)
        else:
            with self._bench.action():
                use()

    def propose_strokes(self, n_clusters: int | str) -> None:
        bench, project = self._bench, self._bench.project

        def use(proposal: advice.Proposal) -> None:
            project.act("finding textures", proposal.added_to(project.painting))
            bench.say("Each texture is now a class, with strokes. Rename, correct or remove them.")

        self._later(
            "Finding textures",
            lambda: partial(
                advice.propose, bench.shown().picture, bench.view, n_clusters, bench.n_jobs
            ),
            use,
        )

    def go_to_next_place(self) -> None:
        """Each further click, until the model changes, goes to the next best."""
        bench, project = self._bench, self._bench.project

        def prepare() -> Callable[[], Any]:
            if (result := bench.result) is None:
                raise ValueError("There is no result yet. Paint two classes, or load a model.")
            places = [x for x in self._places if x.picture in project.pictures]
            if places and self._advised and self._advised.model is result.request.model:
                return lambda: places
            self._advised = result.request
            others = [x for x in project.pictures if x is not result.request.picture]
            return partial(advice.best_places, result, others, project.painting)

        def go(places: list[advice.Place]) -> None:
            self._places = places[1:]
            groups = [x for x in bench.groups if places and x.picture is places[0].picture]
            if not groups:
                bench.say("The model is sure of everything that it has looked at.")
                return
            bench.show(groups[0].layers[0])
            geometry.look_at(
                bench.viewer, groups[0].layers[0], places[0].picture.shape, places[0].point
            )
            bench.say("The model is least sure in the middle of this view.")

        self._later("Searching", prepare, go)
