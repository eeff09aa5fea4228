"""``hmtseg predict``."""

from argparse import Namespace

from .. import io
from .arguments import OUTPUTS
from .console import print_table, printable, progress, report
from .inputs import load_model, reading, refuse_ignore_label


def run(args: Namespace) -> int:
    if not args.masks:
        refuse_ignore_label(args)
    model = load_model(args, for_files=True)
    with progress(None, "Segmenting", 100) as bar:
        done = io.segment_files(
            model,
            args.images,
            args.output,
            outputs=[name for name in OUTPUTS if getattr(args, name)],
            masks=args.masks,
            class_field=args.class_field,
            ignore_label=args.ignore_label,
            min_size=args.min_size,
            unit=args.unit,
            as_is=args.as_is,
            overwrite=args.overwrite,
            keep=[args.model],
            progress=lambda share: bar.update(int(100 * share) - bar.n),
            on_error=report,
            **reading(args),
        )
    if done.written:
        print_table([("class", "value", "colour"), *io.LabelFormat.of(model).key()])
        if args.masks:
            print(f"Kept the known labels of {len(done.masks)} image(s)")
        n_images = len(done.written) + len(done.failed)
        print(f"Wrote {len(done.written)} of {n_images} label image(s) to {printable(args.output)}")
    return int(bool(done.failed))
