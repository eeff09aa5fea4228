"""``hmtseg defects``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from .. import TextureAnomalyDetector, io
from ..messages import naming
from .console import FLAGS, print_table, printable, progress, report
from .inputs import reading


def run(args: Namespace) -> int:
    detector = TextureAnomalyDetector(
        args.false_alarm_rate,
        adapt=not args.no_adapt,
        check_range=not args.no_range_check,
        n_jobs=args.jobs,
    )
    rows: list[tuple[Any, ...]] = [("image", "defects", "pixels", "worst severity")]

    def summarise(path: Path, table: Any) -> None:
        worst = f"{table['severity'].max(initial=0):.1f}"
        rows.append((path.name, len(table["object"]), f"{table['pixels'].sum():,}", worst))

    flags = FLAGS | {"false_alarm_rate": "--false-alarm-rate"}
    with naming(settings=flags), progress(None, "Inspecting", 100) as bar:
        done = io.inspect_files(
            detector,
            args.good,
            args.images,
            args.output,
            scores=args.scores,
            min_size=args.min_size,
            unit=args.unit,
            as_is=args.as_is,
            overwrite=args.overwrite,
            progress=lambda share: bar.update(int(100 * share) - bar.n),
            on_error=report,
            on_table=summarise,
            **reading(args),
        )
    if done.written:
        print_table(rows)
        n_images = len(done.written) + len(done.failed)
        print(f"Wrote {len(done.written)} of {n_images} mask(s) to {printable(args.output)}")
    return int(bool(done.failed))
