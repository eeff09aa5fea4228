"""What the report says. It is all read back from the folder, so a resumed run gets it whole."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ..._validation.wording import naming
from ...io._legend import LabelFormat
from ...io._reading import Reading
from ...io._tables import Table, open_csv
from .._job import FILE_ERRORS, Report, SummaryOutput
from .._ledger import read_run_file
from .._measuring import SUMMARY, Measuring
from .._specks import spread
from .._tables import as_read
from .figures import histogram, overlay_figure
from .markup import key, number, page, table, tag
from .methods import methods

N_NOVEL, N_OVERLAYS = 4, 12  # images that are shown
MAX_ROWS = 500  # of a table; its file has them all
OPEN_ROWS = 20  # a longer table starts folded
Row = dict[str, str]


def report_output(
    measuring: Measuring, reading: Reading, n_channels: int, areas: Table | None
) -> SummaryOutput:
    def write(path: Path, folder: Path, report: Report) -> None:
        sections = Sections(folder, report, measuring, reading, n_channels, areas)
        text = page("Segmentation report", sections.all())
        path.write_text(text, encoding="utf-8", errors="backslashreplace")

    return SummaryOutput("report.html", write)


@dataclass
class Sections:
    """Of the run's own images, though the tables may hold others too."""

    folder: Path
    report: Report
    measuring: Measuring
    reading: Reading
    n_channels: int
    areas: Table | None

    def __post_init__(self) -> None:
        self.form: LabelFormat = self.measuring.form
        record = read_run_file(self.folder) or {"inputs": {}}
        done = {x: path for path, x in (self.report.up_to_date | self.report.written).items()}
        # By the names in the tables: each image's own name, its file and that of its labels.
        self.images: dict[str, tuple[str, Path, Path]] = {}
        for name, entry in record["inputs"].items():
            labels = self.folder / entry["outputs"].get("labels", {}).get("file", "")
            if labels in done:
                self.images[as_read(name)] = name, done[labels], labels
                self.run = record.get("earlier", {}).get(entry["run"], record)
        self.classes = {as_read(name): (name, color) for name, _, color in self.form.key()}

    def all(self) -> Iterator[Element]:
        yield tag("p", f"{len(self.images):,} image(s) were segmented.", " ", *self._legend())
        if failures := [*map(str, self.report.failed.values())]:
            yield tag("h2", "What failed")
            yield tag("ul", *(tag("li", text) for text in failures[:MAX_ROWS]))
        if not self.images:
            return
        settings, is_checked = self.measuring.settings, self.areas is not None
        for title, parts in [
            ("Areas with intervals", self._areas()),
            ("Shares", self._shares()),
            ("Objects", self._objects()),
            ("Images to look at", self._novel()),
            ("Overlays", self._overlays()),
            ("Methods", [tag("p", methods(self.run, len(self.images), settings, is_checked))]),
        ]:
            if content := list(parts):
                yield tag("section", tag("h2", title), *content)

    def _legend(self) -> list[Element]:
        return [key(*entry) for entry in self.classes.values()]

    def _rows(self, name: str) -> Iterator[Row]:
        if (path := self.folder / f"{name}.csv").exists():
            with open_csv(path, "r") as file:
                rows = (row for row in csv.DictReader(file) if row.get("image") in self.images)
                # A spreadsheet that saved the table may have changed a class's name.
                yield from (x for x in rows if "class" not in x or x["class"] in self.classes)

    def _title(self, row: Row) -> str:
        name = self.images[row["image"]][0]
        return f"{name}, frame {row['frame']}" if row.get("frame") else name

    def _areas(self) -> Iterator[Element]:
        if (areas := self.areas) is None:
            return
        size = "area" if "area" in areas else "volume"

        def cells(name: str, show: Callable[[float], str]) -> list[str]:
            rows = zip(*(areas[name + end] for end in ("", "_low", "_high")), strict=True)
            return ["{} ({} to {})".format(*map(show, row)) for row in rows]

        columns = areas["class"], cells("share", "{:.1%}".format), cells(size, number)
        header = ["Class", "Share", f"{size.capitalize()} ({next(iter(areas['unit']))})"]
        yield table(header, zip(*columns, strict=True))
        yield tag(
            "p",
            f"These are corrected for the labels' errors by {sum(areas['points']):,} points that "
            "were checked by eye, and have their confidence intervals in brackets.",
            class_="note",
        )

    def _shares(self) -> Iterator[Element]:
        by_image: dict[str, dict[str, float]] = defaultdict(dict)
        totals: dict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(self.classes, 0.0))
        for row in self._rows("shares"):
            by_image[self._title(row)][row["class"]] = float(row["share"] or 0)
            size = "volume" if row.get("volume") else "area"
            totals[f"{size.capitalize()} ({row['unit']})"][row["class"]] += float(row[size])
        for title, sizes in totals.items():
            whole = sum(sizes.values()) or 1
            rows = [
                (key(*self.classes[k]), f"{x / whole:.1%}", number(x)) for k, x in sizes.items()
            ]
            yield table(["Class", "Share", title], rows)
        yield tag(
            "p",
            "These are the labels' shares, summed over all images and frames, errors and all.",
            " 'hmtseg sample' and 'hmtseg areas' correct them, and give confidence intervals."
            * (self.areas is None),
            class_="note",
        )
        if len(by_image) > 1:
            header = ["Image", "", *(name for name, _ in self.classes.values())]
            lines = [
                [title, self._bar(shares), *(f"{shares.get(x, 0):.1%}" for x in self.classes)]
                for title, shares in by_image.items()
            ]
            yield _folded("shares", header, lines)

    def _bar(self, shares: dict[str, float]) -> Element:
        styles = (f"flex: {x:.4f}; background: {self.classes[k][1]}" for k, x in shares.items())
        return tag("div", *(tag("span", style=style) for style in styles), class_="bar")

    def _objects(self) -> Iterator[Element]:
        sizes = defaultdict(list)
        for row in self._rows("objects"):
            if row["touches_edge"].lower() == "false":
                sizes[row["class"], _length(row["unit"])].append(float(row["equivalent_diameter"]))
        figures = [
            tag(
                "figure",
                histogram(np.array(values), self.classes[name][1], unit),
                tag("figcaption", key(*self.classes[name]), f"{len(values):,} clear of the edge"),
            )
            for (name, unit), values in sorted(sizes.items())
        ]
        yield tag("div", *figures, class_="grid")
        lines = [
            [
                self._title(row),
                self.classes[row["class"]][0],
                *(number(row[x]) for x in ("count", "edge_count")),
                f"{number(row['density'])} per {row['unit']}",
                *(
                    row[x] and f"{number(row[x])} {_length(row['unit'])}"
                    for x in ("d10", "d50", "d90")
                ),
                f"{number(row['left_out'])} under {number(row['min_size'])} px",
            ]
            for row in self._rows(SUMMARY)
        ]
        header = ["Image", "Class", "Count", "At the edge", "Density", "D10", "D50", "D90"]
        yield _folded(SUMMARY, [*header, "Left out"], lines)

    def _novel(self) -> Iterator[Element]:
        """The table has the most novel first."""
        worst: dict[str, Row] = {}
        for row in self._rows("images"):
            if row.get("novelty") and len(worst) < N_NOVEL:
                worst.setdefault(row["image"], row)
        if not worst:
            return
        yield tag(
            "p",
            "These are the least like the training images. Novelty runs from 0 to 1, and above 0.5 "
            "the labels cannot be trusted. If they are wrong, label some of these and fit again.",
        )
        lines = [(self._title(row), f"{float(row['novelty']):.2f}") for row in worst.values()]
        yield table(["Image", "Novelty"], lines)
        if len(self.images) > N_OVERLAYS:  # or they are all shown next
            yield from self._figures([*worst])

    def _overlays(self) -> Iterator[Element]:
        if len(self.images) > N_OVERLAYS:
            yield tag("p", f"{N_OVERLAYS} of the images, from all over the run.")
        yield from self._figures(spread([*self.images], N_OVERLAYS))

    def _figures(self, names: list[str]) -> Iterator[Element]:
        yield tag("p", *self._legend())
        yield tag("div", *map(self._figure, names), class_="grid")

    def _figure(self, listed: str) -> Element:
        name, path, labels = self.images[listed]
        try:
            with naming([path]):
                return overlay_figure(name, path, labels, self.reading, self.n_channels, self.form)
        except FILE_ERRORS as error:
            return tag("p", f"{name} cannot be shown: {error}")


def _length(unit: str) -> str:
    """The unit of length that goes with one of area or volume."""
    return "m" if unit == "ha" else unit.rstrip("²³")


def _folded(name: str, header: list[str], rows: list[list]) -> Element:
    shown = f"The first {MAX_ROWS} of {len(rows):,} rows" if len(rows) > MAX_ROWS else "By image"
    state = {"open": ""} if len(rows) <= OPEN_ROWS else {}
    title = tag("summary", f"{shown}, from {name}.csv")
    return tag("details", title, table(header, rows[:MAX_ROWS]), **state)
