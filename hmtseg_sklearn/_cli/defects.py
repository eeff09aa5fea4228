"""``hmtseg defects``."""

from argparse import Namespace
from typing import Any

from .. import TextureAnomalyDetector, batch
from ..messages import naming
from .console import FLAGS, print_table
from .running import run_options, summarise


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
    with naming(settings=flags), run_options(args, "Inspecting") as options:
        done = batch.inspect_files(
            detector,
            args.good,
            args.images,
            args.output,
            scores=args.scores,
            all_defects=args.all_defects,
            min_size=args.min_size,
            unit=args.unit,
            as_is=args.as_is,
            on_verdict=verdicts.append,
            **options,
        )
    if verdicts:
        _print_verdicts(verdicts)
    if done.up_to_date:
        print("The parts that were judged earlier are in verdicts.csv alone.")
    return summarise(done, args, "mask(s)")
