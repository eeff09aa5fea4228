"""The one runner: find the images, plan from their headers, refuse what would do harm, and work."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .._validation.extras import naming_extras
from .._validation.wording import naming
from ..io._folders import written_whole
from ..io._kinds import OUTDATED
from ..io._paths import as_paths
from ..io._reading import File, Reading
from ._errors import Errors
from ._job import FILE_ERRORS, Job, Report, Result, Source
from ._ledger import DRAFTS, Json, open_ledger
from ._placing import Drafts, Placer, set_aside
from ._planning import Planner
from ._plans import Plan, as_json, id_of
from ._results import Worker
from ._scenes import Scene
from ._scratch import discard


def run(
    job: Job,
    images: Any,
    folder: File,
    *,
    masks: Any = None,
    recursive: bool = False,
    separate: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    keep: Sequence[File] = (),
    command: Sequence[str] | None = None,
    progress: Callable[[float], None] | None = None,
    on_error: Callable[[Exception], None] | None = None,
    cancel: Callable[[], bool] | None = None,
    **reading: Any,
) -> Report:
    """Write a job's outputs for each image, and ``run.json``.

    An image or an output that fails costs no other. The tables keep the rows of every image that
    is finished, in this run or an earlier one, however the run ends.

    Parameters
    ----------
    job : Job
    images : path, or sequence of paths
        Files or folders.
    folder : path
    masks : path, or sequence of paths, optional
        They are found as by `io.pair_with_masks`, but an image need not have one.
    recursive : bool, default=False
        Look in subfolders too, and write their results into subfolders of the same names.
    separate : bool, default=False
        Do not take adjacent tiles of a map as one scene.
    overwrite : bool, default=False
        Replace these images' files, and their rows in the tables.
    resume : bool, default=False
        Make only what is missing or out of date.
    keep : sequence of paths
        Files that must not be replaced, as the images, masks and regions never are.
    command : sequence of str, optional
        For ``run.json``: the words that the user typed.
    progress : callable, optional
        Is given the share of the work that is done.
    on_error : callable, optional
        Is given each error of an image or an output, as it occurs.
    cancel : callable, optional
        Is asked between images and frames, and between a streamed image's tiles. If it returns
        True, the image in hand is dropped.
    **reading
        ``nodata``, ``region``, ``pixel_size``, ``axes``, ``slice_step`` and ``part``, as in
        `io.read_image`. ``region`` may be a folder with a file named after each image.

    Returns
    -------
    Report
    """
    folder, errors = Path(folder), Errors(Report(), on_error)
    planner = Planner(job, folder, Reading(**reading), errors, overwrite, resume)
    planner.find(images, masks, recursive)
    planner.check(as_paths(keep))
    if sources := [plan.source for plan in planner.plans if plan.source]:
        job.fit(sources, reading)
    about = _about(job, planner.reading, command)
    groups = planner.decide(about["id"], join_tiles=job.streams and not separate)
    with open_ledger(folder, about) as ledger:
        for path in planner.strangers:
            set_aside(path)
        placer = Placer(planner.earlier, ledger, planner.outputs, may_replace=overwrite or resume)
        _Work(planner, placer, progress, cancel).do_all(groups)
    return errors.report


def _about(job: Job, reading: Reading, command: Sequence[str] | None) -> Json:
    """What ``run.json`` says of a run. Runs of one ``id`` give the same results."""
    options = {x.name: getattr(reading, x.name) for x in fields(reading)}
    given = {key: value for key, value in options.items() if value is not None}
    described = as_json(job.describe() | {"reading": given})
    # A region counts by its file, which is part of each image's state.
    decisive = described | {"reading": described["reading"] | {"region": None}}
    words = command and list(map(str, command))
    release = version("hmtseg-sklearn")
    return {"version": release, "command": words, "id": id_of(decisive), **described}


class _Cancelled(BaseException):
    """Not an `Exception`, so that nothing on its way takes it for a failure."""


class _Work:
    """The part of a run that writes."""

    def __init__(
        self,
        planner: Planner,
        placer: Placer,
        progress: Callable[[float], None] | None,
        cancel: Callable[[], bool] | None,
    ) -> None:
        self.planner, self.job, self.folder = planner, planner.job, planner.folder
        self.errors, self.report = planner.errors, planner.errors.report
        self.placer, self.ledger = placer, placer.ledger
        self.scratch = placer.ledger.scratch / DRAFTS
        self.first = planner.outputs[0].name
        self.progress, self.cancel, self.n_done = progress, cancel, 0

    def do_all(self, groups: list[list[Plan]]) -> None:
        try:
            for group in groups:
                self._do(group)
                self.n_done += len(group)
        except _Cancelled:
            self.report.cancelled = True
            return
        self.ledger.merge()
        for summary in self.planner.summaries:
            path = self.folder / summary.name
            with self.errors.attempt(path):
                set_aside(path)
                with written_whole(path) as draft:
                    summary.write(draft, self.folder, self.report)
                discard(Path(f"{path}{OUTDATED}"))
        if self.progress:
            self.progress(1.0)

    def _check_cancel(self) -> None:
        if self.cancel and self.cancel():
            raise _Cancelled

    def _advance(self, n_images: int, share: float) -> None:
        self._check_cancel()
        if self.progress and (n_done := self.n_done + share * n_images):
            self.progress(n_done / len(self.planner.plans))

    def _do(self, group: list[Plan]) -> None:
        """One image, or the tiles of a scene."""
        due = {plan: plan.source for plan in group if plan.source and plan.todo}
        if due:
            self._advance(len(group), 0)
            needs = {need for plan in due for x in plan.todo.values() for need in x.needs}
            advance = partial(self._advance, len(group))
            worker = Worker(self.job, self.planner.reading, needs, self.scratch / ".work", advance)
            if len(group) > 1:
                self._do_scene(worker, group, due)
            else:
                self._do_image(worker, *due.popitem())
            discard(worker.scratch)
        for plan in group:
            with self.errors.attempt(plan.path):  # no old result may pass for one that failed
                self.placer.place(plan, Drafts(), partial(self.errors.attempt, plan.path))
            if plan.source and not plan.todo:
                self.report.up_to_date[plan.path] = self.folder / plan.files[self.first]

    def _known(self, source: Source) -> Any:
        return self.job.read_known(source) if source.mask else None

    def _do_image(self, worker: Worker, plan: Plan, source: Source) -> None:
        with self.errors.attempt(plan.path):
            known = self._known(source)
            self._finish(plan, worker.image(source, known), None if known is None else source.mask)

    def _do_scene(self, worker: Worker, group: list[Plan], due: dict[Plan, Source]) -> None:
        tiles = [plan.source for plan in group if plan.source]
        scene, known = Scene(tiles, worker.reading, self.job.n_channels), {}
        for tile in tiles:
            try:
                known[tile] = self._known(tile)
            except FILE_ERRORS as error:
                scene.errors[tile.path] = error
        known = {tile: labels for tile, labels in known.items() if labels is not None}
        name = f"The scene of {tiles[0].path} and {len(tiles) - 1} more"
        try:
            with naming([name]), naming_extras():
                whole = worker.scene(scene, known)
        except FILE_ERRORS as error:
            for plan in due:
                self.errors.add(plan.path, scene.errors.get(plan.path, error))
            return
        self.report.scenes.append([tile.path for tile in tiles])
        for plan, tile in due.items():
            self._check_cancel()
            with self.errors.attempt(plan.path):
                mask = tile.mask if tile in known else None
                self._finish(plan, worker.tile(scene, whole, tile), mask)

    def _finish(
        self, plan: Plan, making: AbstractContextManager[Result], mask: Path | None
    ) -> None:
        """If the first output fails, so does the image. Any other fails alone."""
        drafts, attempt = Drafts(), partial(self.errors.attempt, plan.path)
        with making as result:
            for name, output in plan.todo.items():
                with nullcontext() if name == self.first else attempt(name):
                    drafts.add(output, plan, result, self.scratch)
        self.placer.place(plan, drafts, attempt)
        self.report.written[plan.path] = self.folder / plan.files[self.first]
        if mask:
            self.report.masks[plan.path] = mask
        if "image_novelty" in result.frames[0].values:
            self.report.novelty[plan.path] = [float(x["image_novelty"]) for x in result.frames]
        self.ledger.merge_if_due()
