"""All that a run settles before it writes anything, from headers and from what the folder holds."""

import warnings
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.wording import setting
from ..io._folders import check_outputs
from ..io._listing import find_images
from ..io._pairing import files_of_mask, find_masks, region_of
from ..io._paths import file_of
from ..io._reading import Reading
from ._errors import Errors
from ._job import FileOutput, Job, Output, Source, SummaryOutput, TableOutput
from ._ledger import RUN_FILE, catch_up, pending_records, read_run_file
from ._plans import Earlier, Plan, id_of, rows_exist, state_of
from ._scenes import Scene, find_scenes
from ._tables import images_in


@dataclass
class Planner:
    """Its steps, in their order, are `find`, `check` and `decide`."""

    job: Job
    folder: Path
    reading: Reading
    errors: Errors
    overwrite: bool
    resume: bool
    plans: list[Plan] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)  # which must not be replaced
    strangers: list[Path] = field(default_factory=list)  # other files where ours are to go

    def __post_init__(self) -> None:
        self.outputs = [x for x in self.job.outputs if isinstance(x, Output)]
        self.summaries = [x for x in self.job.outputs if isinstance(x, SummaryOutput)]

    def find(self, images: Any, masks: Any, recursive: bool) -> None:
        """Make a plan for each image."""
        axes, part = self.reading.axes, self.reading.part
        listing = find_images(
            images, axes=axes, part=part, recursive=recursive, without=self.folder
        )
        pairs = dict.fromkeys(listing.images) if masks is None else find_masks(listing, masks)
        if masks is not None and not any(pairs.values()):
            raise ValueError(
                "No mask has the name of any of the images. Name each after its image, or leave "
                f"{setting('masks')} out."
            )
        for path, mask in pairs.items():
            plan = Plan(path, listing.images[path])
            self.plans.append(plan)
            with self.errors.attempt(path):
                self._plan(plan, self._glance(path, plan.name, mask))
            self.inputs += plan.source.files if plan.source else filter(None, [path, mask])
        used = {file.absolute() for file in self.inputs}
        self.errors.report.passed_over = [
            x for x in listing.passed_over if x.absolute() not in used
        ]

    def _glance(self, path: Path, name: str, mask: Path | None) -> Source:
        with self.reading.open(path, self.job.n_channels, glance=True) as raster:
            header = self.reading.header(raster)
        files = [*raster.files, *(files_of_mask(mask) if mask else [])]
        if self.reading.region is not None:
            files += files_of_mask(region_of(path, Path(self.reading.region)))
        blank = np.broadcast_to(np.zeros((), header.dtype), header.shape)
        n_bands = header.shape[-1]
        bands = n_bands, blank.dtype.name, raster.scaling is None, *(raster.names(n_bands) or ())
        return Source(
            path, name, replace(header, pixels=blank), raster.streamed, files, mask, bands
        )

    def _plan(self, plan: Plan, source: Source) -> None:
        self.job.check(source)
        first, *others = self.outputs
        _add(plan, source, first, subfolder="")
        plan.source = source
        for output in others:  # in subfolders, so that the folder itself can be read as masks
            with self.errors.attempt(plan.path, output.name):
                _add(plan, source, output, subfolder=output.name)

    def check(self, keep: list[Path]) -> None:
        """Refuse a run that would replace an input, or anything else unless it may."""
        self.inputs += keep
        catch_up(self.folder)
        files = [file for plan in self.plans for file in plan.files.values()]
        for name, n_uses in Counter(file.as_posix().casefold() for file in files).items():
            if n_uses > 1:
                raise ValueError(f"Two results would be {self.folder / name}. Rename a subfolder.")
        tables = [x for x in self.outputs if isinstance(x, TableOutput)]
        shared = [RUN_FILE, *(f"{table.name}.csv" for table in tables if not table.unasked)]
        own = [*files, *(Path(summary.name) for summary in self.summaries)]
        check_outputs([self.folder / x for x in own], self.inputs, self.overwrite or self.resume)
        check_outputs([self.folder / x for x in shared], self.inputs, overwrite=True)

        pending = pending_records(self.folder)  # first, since a merge moves them on
        if (recorded := read_run_file(self.folder)) is None:
            self.strangers.append(self.folder / RUN_FILE)
        listed = {table.name: self._listed(table) for table in tables}
        check_outputs(self.strangers, [], self.overwrite)
        records = (recorded["inputs"] if recorded else {}) | pending
        self.earlier = Earlier(self.folder, records, listed)
        for table in [] if self.overwrite or self.resume else tables:
            for plan in self.plans:
                if not table.unasked and self.earlier.has_rows(plan, table.name):
                    raise rows_exist(self.folder / f"{table.name}.csv", plan)

    def _listed(self, table: TableOutput) -> set[str]:
        path = self.folder / f"{table.name}.csv"
        if (images := images_in(path, table.columns, table.rank)) is not None:
            return images
        if not table.unasked:
            self.strangers.append(path)
            return set()
        message = f"{path} is not a table of ours, so it is left as it is. Move it to get one."
        warnings.warn(message, stacklevel=2)
        self.outputs.remove(table)
        for plan in self.plans:
            plan.todo.pop(table.name, None)
        return set()

    def decide(self, run: str, join_tiles: bool) -> list[list[Plan]]:
        """Settle what is to do, and group the plans: the tiles of a scene go together."""
        groups = self._groups(join_tiles)
        for group in groups:
            files = [x.source.files if x.source else [file_of(x.path)] for x in group]
            state = id_of(sorted(map(state_of, files)))
            for plan in group:
                plan.state = state
                self.earlier.sort_out(plan, self.outputs, run)
                if not self.overwrite:
                    self._spare(plan)
        outdated = [x for plan in self.plans for x in plan.outdated.values() if "file" in x]
        if outdated:
            check_outputs([self.folder / x["file"] for x in outdated], self.inputs, overwrite=True)
        if self.resume:
            for plan in self.plans:
                plan.todo = {k: x for k, x in plan.todo.items() if not self.earlier.holds(plan, k)}
        return groups

    def _spare(self, plan: Plan) -> None:
        """Without ``overwrite``, only ``resume`` takes anything away, and only what is ours."""
        if self.resume:
            self.earlier.check_replaceable(plan, self.outputs)
        else:
            plan.outdated = {}

    def _groups(self, join_tiles: bool) -> list[list[Plan]]:
        by_subfolder: dict[Path, dict[Source, Plan]] = {}
        for plan in self.plans:
            if plan.source and join_tiles:
                by_subfolder.setdefault(plan.subfolder, {})[plan.source] = plan
        group_of = {plan: [plan] for plan in self.plans}
        for plans in by_subfolder.values():
            for tiles in find_scenes(list(plans)):
                if Scene(tiles, self.reading, None).streamed:  # and so can keep no known labels
                    tiles = [tile for tile in tiles if not tile.mask]
                group = [plans[tile] for tile in tiles]
                group_of |= dict.fromkeys(group, group)
        return [group for plan, group in group_of.items() if plan is group[0]]


def _add(plan: Plan, source: Source, output: Output, subfolder: str) -> None:
    if output.check:
        output.check(source)
    if isinstance(output, FileOutput):
        suffix = output.suffix if isinstance(output.suffix, str) else output.suffix(source)
        plan.files[output.name] = plan.file(subfolder, suffix)
    plan.todo[output.name] = output
