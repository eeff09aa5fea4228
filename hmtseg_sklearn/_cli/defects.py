"""``hmtseg defects``."""

from argparse import Namespace
from typing import Any

from .. import TextureAnomalyDetector, io
from ..messages import naming
from .console import FLAGS, print_table, printable, progress, report
from .inputs import reading


def _print_verdicts(verdicts: list[dict[str, Any]]) -> None:
    rows: list[tuple[Any, ...]] = [
        ("image", "verdict", "score", "defects", "pixels", "worst severity")
    ]
    for row in verdicts:
        score, pixels, worst = f"{row['score']:.1f}", f"{row['pixels']:,}", f"{row['severity']:.1f}"
        rows.append((row["image"], row["verdict"], score, row["defects"], pixels, worst))
    print_table(rows)
    print(f"Faulty: {sum(row['verdict'] == 'faulty' for row in verdicts)} of {len(verdicts)}")


def run(args: Namespace) -> int:
    detector = TextureAnomalyDetector(
        args.false_alarm_rate,
        image_false_alarm_rate=args.image_false_alarm_rate,
        adapt=args.adapt,
        check_range=not args.no_range_check,
        n_jobs=args.jobs,
    )
    verdicts: list[dict[str, Any]] = []
    flags = FLAGS | {
        "false_alarm_rate": "--false-alarm-rate",
        "image_false_alarm_rate": "--image-false-alarm-rate",
    }
    with naming(settings=flags), progress(None, "Inspecting", 100) as bar:
        done = io.inspect_files(
            detector,
            args.good,
            args.images,
            args.output,
            scores=args.scores,
            all_defects=args.all_defects,
            min_size=args.min_size,
            unit=args.unit,
            as_is=args.as_is,
            overwrite=args.overwrite,
            progress=lambda share: bar.update(int(100 * share) - bar.n),
            on_error=report,
            on_verdict=verdicts.append,
            **reading(args),
        )
    if done.written:
        _print_verdicts(verdicts)
        n_images = len(done.written) + len(done.failed)
        print(f"Wrote {len(done.written)} of {n_images} mask(s) to {printable(args.output)}")
    return int(bool(done.failed))
