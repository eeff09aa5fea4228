"""What the buttons do, once their dialogs have been answered."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ... import io
from .._core import advice, batch, masks, measuring, reopening
from .._core.learning import load_pretrained, load_segmenter
from .._core.opening import Opened, open_file
from .._core.results import Request
from .._core.settings import Reading
from .._core.strokes import Strokes
from . import geometry
from .overlays import STROKES
from .workbench import Workbench

NO_RESULT = "There is no result yet. Paint two classes, or load a model."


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
            bench.refresh_soon()

    def add_class(self) -> None:
        with self._bench.action() as project:
            number = project.painting.free_number()
            project.edit("adding the class", project.painting.with_class(number))
            self.choose_class(number)

    def remove_class(self, number: int) -> None:
        with self._bench.action() as project:
            check = project.painting.check
            project.act("removing the class", project.painting.without_class(number))
            if check and not project.painting.check:
                self._bench.complain(
                    "The check points went with that class. Undo brings them back."
                )
            self.choose_class(min(project.painting.classes, default=1))

    def clear_strokes(self) -> None:
        with self._bench.action() as project:
            key = self._bench.shown().picture.key
            project.act(
                "clearing the strokes", project.painting.with_strokes({key: Strokes(key.shape)})
            )

    def save_project(self, path: Path) -> None:
        """At once, so that no stroke waits; and again if a fit is under way."""
        bench, project = self._bench, self._bench.project

        def save() -> None:
            was_changed = path == project.path and project.file_has_changed
            problem, bench.offer = project.save(path), None
            bench.say(f"Saved {path.name}.")
            if problem:
                bench.complain(f"Saved {path.name}, but without its model. {problem}")
            if was_changed:
                bench.complain(
                    f"{bench.message} It had been changed elsewhere, and that version is now in "
                    f"{project.backups.folder}."
                )

        with bench.action():
            save()
            if project.due and project.settings.live:
                bench.when_current(lambda: save() if project.path == path else None)

    def open_project(self, path: Path) -> None:
        """Open a project, a strokes file or a backup, and those of its images that are not open."""
        bench, project = self._bench, self._bench.project

        def use(found: reopening.Reopened) -> None:
            layers = [bench.sources.add_file(file) for file in found.files]
            project.open(path, found.saved, bench.scan)
            bench.offer = project.backups.newer_than(path)
            if bench.offer:
                bench.say(f"A backup has later work on {path.name}, which was not saved.")
            absent = [key.name for key in project.painting.keys if key not in project.keys]
            remedy = (
                [f"Open these images to see their strokes: {', '.join(absent)}."] if absent else []
            )
            if problems := [*found.problems, *remedy]:
                bench.complain(" ".join([bench.message, *problems]).strip())
            bench.show(layers[0] if layers else None)
            self.choose_class(min(project.painting.classes, default=1))

        self._later(
            f"Opening {path.name}",
            lambda: partial(reopening.open_project, path, project.keys, bench.n_jobs),
            use,
        )

    def travel(self, back: bool) -> None:
        """Undo or redo, and show the image that this changes."""
        bench, history = self._bench, self._bench.project.history
        group = None
        with bench.action() as project:
            if history.undo_steps if back else history.redo_steps:
                group = bench.group_of((project.undo() if back else project.redo()).key)
        if group and group.layers != bench.shown().layers:
            bench.show(group.layers[0])

    def change(self, **settings: Any) -> None:
        with self._bench.action() as project:
            project.change(**settings)

    def set_pixel_size(self, pixel_size: float | None, slice_step: float | None) -> None:
        with self._bench.action() as project:
            if pixel_size and (maps := [x.key.name for x in project.pictures if x.is_on_map]):
                raise ValueError(f"{maps[0]} is georeferenced, which sets its pixel size.")
            project.change(pixel_size=pixel_size, slice_step=slice_step)

    def set_region(self, region: Path) -> None:
        """The setting changes only once it is known to suit every open image."""
        project = self._bench.project
        self._later(
            "Reading the region",
            lambda: partial(Reading(region=region).check, project.pictures),
            lambda _: project.change(region=region),
        )

    def set_weights(self, weights: dict[int, float], balanced: bool) -> None:
        with self._bench.action() as project:
            project.edit("weighting the classes", project.painting.weighted(weights))
            project.change(balanced=balanced)

    def export_image(self, folder: Path) -> None:
        bench, project = self._bench, self._bench.project

        def prepare() -> Callable[[], Any]:
            if (request := project.request(bench.shown().picture, bench.view)) is None:
                raise ValueError(NO_RESULT)
            legend, keep = project.painting.legend_of(request.model.numbers), project.backups.copy
            return partial(measuring.export_image, folder, request, project.rules, legend, keep)

        def report(paths: list[Path]) -> None:
            bench.say(f"Wrote {', '.join(path.name for path in paths)} to {folder}.")

        self._later("Exporting", prepare, report)

    def export_check(self, folder: Path) -> None:
        bench, project = self._bench, self._bench.project

        def prepare() -> Callable[[], Any]:
            painting, pictures = project.painting, project.pictures
            return lambda: batch.Checked.of(painting, pictures).write(folder, project.backups.copy)

        self._later(
            "Exporting", prepare, lambda x: bench.say(f"Wrote {' and '.join(x)} to {folder}.")
        )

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
            flags = " ".join(project.settings.reading.flags(project.file_axes))
            flag = f" Give the command {flags}." if flags else ""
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
            self._bench.project.change(pretrained=on)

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
                raise ValueError(NO_RESULT)
            places = [x for x in self._places if x.picture in project.pictures]
            if places and self._advised and self._advised.model is result.request.model:
                return lambda: places
            self._advised = result.request
            others = [x for x in project.pictures if x is not result.request.picture]
            return partial(advice.best_places, result, others, project.painting)

        def go(places: list[advice.Place]) -> None:
            self._places = places[1:]
            if not places or (group := bench.group_of(places[0].picture.key)) is None:
                bench.say("The model is sure of everything that it has looked at.")
                return
            bench.show(group.layers[0])
            geometry.look_at(
                bench.viewer, group.layers[0], places[0].picture.shape, places[0].point
            )
            bench.say("The model is least sure in the middle of this view.")

        self._later("Searching", prepare, go)
