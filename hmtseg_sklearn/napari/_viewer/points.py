"""Stepping through the check points, with the result hidden."""

from dataclasses import replace
from functools import partial
from typing import Any

from .._core import boxes, measuring
from .._core.check import Check
from . import geometry
from .followers import Follower, Job
from .overlays import POINT
from .workbench import ANSWERING, CHECKING, Workbench


class Points(Follower):
    """Its outcome is the table of areas."""

    title = "Estimating"

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._place: Any = None  # of the point that the view was brought to

    @property
    def check(self) -> Check | None:
        return self.bench.project.painting.check

    @property
    def is_outdated(self) -> bool:
        """Whether the result in view is no longer the one that the points were drawn from."""
        check, result = self.check, self.bench.result
        if not (check and result) or result.request.is_part:
            return False
        drawn = check.maps.get(result.request.picture.key)
        return drawn is not None and bool((drawn[result.request.box] != result.labels).any())

    def draw_points(self, n_points: int) -> None:
        """A new check, of all the open images."""
        bench, project = self.bench, self.bench.project

        def begin() -> None:
            requests = [project.request(x, boxes.whole(x.shape)) for x in project.pictures]
            if not (requests and all(requests)):
                raise ValueError("Every open image needs a result. Paint two classes first.")
            region = project.settings.region
            work = partial(measuring.draw_check, list(filter(None, requests)), region, n_points)
            bench.task.start(
                "Segmenting every image", work, partial(self._use, "drawing the points")
            )

        with bench.action():
            bench.when_current(begin)

    def add_points(self, n_points: int) -> None:
        bench = self.bench

        def begin() -> None:
            if check := self.check:
                work = partial(check.with_points, n_points, bench.project.pictures)
                bench.task.start("Drawing points", work, partial(self._use, "adding the points"))

        with bench.action():
            bench.when_current(begin)

    def answer(self, number: int) -> None:
        with self.bench.action() as project:
            if self.bench.mode == ANSWERING and (check := self.check) and check.n_left:
                project.edit("the answer", replace(project.painting, check=check.answered(number)))

    def go_back(self) -> None:
        with self.bench.action() as project:
            if (check := self.check) and check.answers:
                earlier = replace(check, answers=check.answers[:-1])
                project.edit("going back", replace(project.painting, check=earlier))
                self.bench.mode = ANSWERING

    def set_answering(self, on: bool) -> None:
        with self.bench.action():
            self.bench.mode = ANSWERING if on else CHECKING

    def wanted(self) -> Job | None:
        check, project = self.check, self.bench.project
        if self.bench.mode not in (CHECKING, ANSWERING) or not (check and any(check.answers)):
            return None
        return Check.estimate, check, tuple(project.pictures), tuple(project.painting.classes)

    def draw(self) -> None:
        bench, check = self.bench, self.check
        place = check.place(len(check.answers)) if check and check.n_left else None
        group = bench.group_of(place[0]) if place else None
        if bench.mode == ANSWERING and not group:
            bench.mode = CHECKING
            bench.refresh_soon()  # which brings the result back
            if place:
                bench.complain(f"The next point is on {place[0].name}. Open that image again.")
        if bench.mode != ANSWERING or not (place and group):
            if self._place:
                shown = bench.shown()
                geometry.frame(bench.viewer, shown.layers[0], shown.picture.shape)
            self._place = None
            bench.overlays.put_away(POINT)
        elif place != self._place or group.layers != bench.shown().layers:
            camera, zoom = bench.viewer.scene.camera, bench.viewer.scene.camera.zoom
            has_same_scale = tuple(group.layers[0].scale) == tuple(bench.shown().layers[0].scale)
            bench.turn_to(group)
            geometry.look_at(bench.viewer, group.layers[0], group.picture.shape, place[1])
            if self._place and has_same_scale:  # the user's own zoom lasts from point to point
                camera.zoom = zoom
            bench.overlays.mark(group.layers[0], place[1])
            self._place = place

    def _use(self, title: str, check: Check | None) -> None:
        if check:
            project = self.bench.project
            project.act(title, replace(project.painting, check=check))
            self.bench.mode = ANSWERING if self.bench.mode == CHECKING else self.bench.mode
