"""The contour extractor, which follows the traces while their tab is open."""

from dataclasses import replace
from pathlib import Path

from ... import io
from .._core import contours
from .._core.masks import file_name
from .followers import Follower, Job
from .overlays import CELLS, LINES
from .workbench import TRACING, Workbench


class ContourFit(Follower):
    """Its outcome is the extractor."""

    title = "Learning the contours"

    def wanted(self) -> Job | None:
        bench, project = self.bench, self.bench.project
        if bench.mode != TRACING or bench.group is None:
            return None
        if bench.canvas.is_mid_stroke:
            return self.job
        options = project.settings.contour_kind, bench.n_jobs
        if contours.can_teach(project.traced):
            return contours.learn_contours, project.traced, *options
        picture = bench.group.picture
        return contours.guess_contours, picture, picture.plane(bench.view), *options


class Contours(Follower):
    title = "Finding contours"

    def __init__(self, bench: Workbench) -> None:
        self.fit = ContourFit(bench)  # first, so that its outcome is there in the same turn
        super().__init__(bench)

    @property
    def found(self) -> contours.Contours | None:
        """Those of the image that is shown."""
        group, found = self.bench.group, self.outcome
        return found if group and found and found.picture is group.picture else None

    def wanted(self) -> Job | None:
        bench, settings = self.bench, self.bench.project.settings
        if (extractor := self.fit.outcome) is None:
            return None
        if self.fit.task.title:
            return self.job
        picture, options = bench.shown().picture, (settings.contour_threshold, settings.as_cells)
        return contours.find_contours, extractor, picture, picture.plane(bench.view), *options

    def draw(self) -> None:
        overlays, found = self.bench.overlays, self.found
        for role in (LINES, CELLS):
            if found and role == (CELLS if found.are_cells else LINES):
                overlays.show(role, self.bench.shown().layers[0], found.box, found.numbers)
            else:
                overlays.put_away(role)

    def clear(self) -> None:
        with self.bench.action() as project:
            key, traces = self.bench.shown().picture.key, project.painting.traces
            rest = {other: each for other, each in traces.items() if other != key}
            project.act("clearing the traces", replace(project.painting, traces=rest))

    def export(self, folder: Path) -> None:
        with self.bench.action() as project:
            if found := self.found:
                ending = "cells" if found.are_cells else "lines"
                project.backups.copy(path := folder / f"{file_name(found.picture)}_{ending}.csv")
                io.write_table(path, found.table, overwrite=True)
                self.bench.say(f"Wrote {path}.")
