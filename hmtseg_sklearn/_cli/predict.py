"""``hmtseg predict``."""

from argparse import Namespace

from .. import batch, io
from .arguments import OUTPUTS
from .console import print_table, printable
from .inputs import load_model, refuse_ignore_label
from .measuring_arguments import object_rules
from .running import run_options, summarise


def run(args: Namespace) -> int:
    if not args.masks:
        refuse_ignore_label(args)
    model = load_model(args)
    with run_options(args, "Segmenting") as options:
        done = batch.segment_files(
            model,
            args.images,
            args.output,
            outputs=[name for name in OUTPUTS if getattr(args, name)],
            masks=args.masks,
            class_field=args.class_field,
            ignore_label=args.ignore_label,
            all_polygons=args.min_size is None,
            unit=args.unit,
            as_is=args.as_is,
            separate=args.separate,
            model_file=args.model,
            **object_rules(args),
            **options,
        )
    if done.written:
        print_table([("class", "value", "colour"), *io.LabelFormat.of(model).key()])
        if args.masks:
            print(f"Kept the known labels of {len(done.masks)} image(s)")
    for name, size, n_specks in done.specks:
        print(printable(f"Left out {n_specks:,} object(s) of class {name}, under {size:,} pixels"))
    if args.report and args.output / "report.html" not in done.failed:
        print(f"Open {printable(args.output / 'report.html')} in a browser")
    return summarise(done, args)
