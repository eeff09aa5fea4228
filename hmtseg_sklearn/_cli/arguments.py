"""The commands' options and help."""

import re
import unicodedata
from argparse import Action, ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from .contour_arguments import add_contours
from .measuring_arguments import add_object_rules, add_sampling
from .unlabelled_arguments import add_unlabelled

PICKLE_WARNING = (
    "A model file is a pickle, which can run code when it is opened: load one only from a source "
    "that you trust."
)
IMAGES = "pictures, maps, microscopes' files or Zarr stores, or folders of them"
OUTPUTS = {
    "overlays": "overlays/NAME.png: the labels over the image",
    "probabilities": "probabilities/NAME.tif: a float band for each class",
    "novelty": "novelty/NAME.tif: how unlike every class each place is, from 0 to 1",
    "shares": "shares.csv: each class's share and area in each image",
    "objects": "objects.csv, with each object's size, place, shape and brightness; and "
    "object_summary.csv, with each class's count and sizes in each image",
    "numbers": "numbers/NAME.ome.tif: each pixel's object, for CellProfiler or a tracker",
    "polygons": "polygons/NAME.gpkg, or NAME.geojson for QuPath if the image is not on a map",
    "report": "report.html, a page of overlays, shares and sizes; and --shares and --objects",
}
_NUMBER = r"\d*\.?\d+(?:e-?\d+)?"
_METRES = {"nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3}


class _Version(Action):
    """Looks the version up only if it is asked for, since that takes a while."""

    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(version("hmtseg-sklearn"))
        parser.exit()


def _unit(text: str) -> str:
    return re.sub("[µμ]", "u", text)


def _length(text: str) -> float:
    found = re.fullmatch(f"({_NUMBER}) ?([a-z]+)", _unit(text))
    if not found or found[2] not in _METRES or float(found[1]) == 0:
        raise ArgumentTypeError(f"{text!r} is not a length with its unit, such as 0.25um or 30cm")
    return float(found[1]) * _METRES[found[2]]


def _ignore_label(text: str) -> int | str | None:
    if text.lower() == "none":
        return None
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    if text == "auto" or re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return text
    raise ArgumentTypeError(f"{text!r} is not a whole number, a colour such as '#ff00ff', or none")


def _smoothness(text: str) -> float | str:
    if text == "auto":
        return text
    if not re.fullmatch(_NUMBER, text):
        raise ArgumentTypeError(f"{text!r} is not a number from 0 up, or auto")
    return float(text)


def _class_weight(text: str) -> str | tuple[str, float]:
    if text == "balanced":
        return text
    name, _, weight = text.rpartition("=")
    if not (name and re.fullmatch(_NUMBER, weight) and 1e-30 <= float(weight) <= 1e30):
        raise ArgumentTypeError(
            f"{text!r} is not balanced, or a class and a weight above 0, such as 2=3 or grass=0.5"
        )
    return unicodedata.normalize("NFC", name), float(weight)


def _jobs(text: str) -> int:
    if not re.fullmatch(r"-?\d+", text) or int(text) == 0:
        raise ArgumentTypeError(f"{text!r} is not a number of threads, or -1 for all cores")
    return int(text)


def _add_command(commands: Any, name: str, summary: str, details: str) -> ArgumentParser:
    return commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}. {details}"
    )


def _add_output(parser: ArgumentParser, metavar: str, text: str, required: bool = True) -> None:
    parser.add_argument("-o", "--output", type=Path, required=required, metavar=metavar, help=text)
    parser.add_argument(
        "--overwrite", action="store_true", help="replace existing files, though never an input"
    )


def _add_folder(parser: ArgumentParser) -> None:
    """The options of every command that writes a folder of results."""
    _add_output(parser, "FOLDER", "the folder to write into")
    parser.add_argument(
        "--resume", action="store_true", help="make only what is missing or out of date"
    )


def _add_images(parser: ArgumentParser) -> None:
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help=IMAGES)
    parser.add_argument(
        "-r",
        "--recursive",
        action="store_true",
        help="look in subfolders too; masks and results are in subfolders of the same names",
    )
    parser.add_argument(
        "--part",
        metavar="NAME",
        help="of each file that holds several images, take the one of this name, or of this number "
        "from 0; of netCDF, the variables to take as channels, with commas between",
    )
    parser.add_argument(
        "--nodata",
        type=float,
        metavar="VALUE",
        help="leave out pixels that have this value in every band, such as 0 for a black frame",
    )
    parser.add_argument(
        "--region",
        type=Path,
        metavar="MASK",
        help="leave out all that is 0 in this mask, or outside these polygons, such as a scale "
        "bar: one file for all images, or a folder with a file named after each",
    )
    parser.add_argument(
        "--pixel-size",
        type=_length,
        metavar="SIZE",
        help="a pixel's side, such as 0.25um, for files that do not give it or give it wrongly",
    )
    parser.add_argument(
        "--axes",
        metavar="AXES",
        help="a stack's axes as they are stored, for files that do not say or say it wrongly: ZYX "
        "for a volume, TYX for a time series, and C for channels, as in ZCYX. With ZYX, a "
        "folder of numbered slices is one volume",
    )
    parser.add_argument(
        "--slice-step",
        type=_length,
        metavar="SIZE",
        help="the distance between a volume's slices, such as 2um, in place of what its file says",
    )
    parser.add_argument(
        "--as-is",
        action="store_true",
        help="do not match the images' channels by name, or resample them to one pixel size",
    )


def _add_model_and_images(parser: ArgumentParser) -> None:
    parser.epilog = PICKLE_WARNING
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file from 'hmtseg fit'")
    _add_images(parser)
    parser.add_argument(
        "--no-range-check",
        action="store_true",
        help="accept images whose range of values is far from that of the training images",
    )
    _add_adapt(parser, None)


def _add_masks(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--masks",
        type=Path,
        nargs="+",
        metavar="MASKS",
        help="mask files or folders, matched to the images by name (NAME, NAME_mask or "
        "NAME_labels); a mask has one number, palette index or colour for each class, or is "
        "shapes in GeoJSON, a GeoPackage, a shapefile or ImageJ's ROIs",
    )
    parser.add_argument(
        "--class-field",
        default="class",
        metavar="FIELD",
        help="the field of the shapes that holds their class (default: class, or QuPath's own)",
    )
    parser.add_argument(
        "--ignore-label",
        type=_ignore_label,
        default="auto",
        metavar="N|none",
        help="the mask value, or colour such as '#ff00ff', that means unlabelled: 0 for scribbles "
        f"from napari or on black, 255 on white, none if every value is a class ({default})",
    )


def _add_fit(commands: Any) -> None:
    parser = _add_command(
        commands,
        "fit",
        "train a model on labelled images",
        "With --masks, it learns from dense masks or scribbles. Without, each subfolder of IMAGES "
        "is a class, and holds patches of that class alone. A project of 'hmtseg paint' may stand "
        "in place of IMAGES, and brings its strokes and settings.",
    )
    parser.epilog = PICKLE_WARNING
    _add_images(parser)
    _add_masks(parser, "default: ask if the masks look like scribbles")
    _add_output(parser, "MODEL", "the model file to write, such as model.joblib")
    parser.add_argument(
        "--tune",
        action="store_true",
        help="try other settings on labels that are held back, and keep the defaults unless one "
        "is clearly better (about 10 more fits)",
    )
    parser.add_argument(
        "--coarse-scale",
        type=int,
        metavar="S",
        help="decide the classes on blocks of 2**S pixels a side, then refine their boundaries "
        "(default: chosen by fit)",
    )
    parser.add_argument(
        "--smoothness",
        type=_smoothness,
        metavar="COST",
        help="the cost of a pixel of boundary: 0 keeps every speck, and 3 gives wide, even "
        "regions (default: auto, which the labels decide)",
    )
    parser.add_argument(
        "--class-weight",
        type=_class_weight,
        nargs="+",
        action="extend",
        metavar="CLASS=WEIGHT",
        help="multiply the odds of classes, given by number or name, such as 2=3 or crack=3; or "
        "balanced, to take no account of how much area each covers",
    )
    parser.add_argument(
        "--rotation-invariant",
        action="store_true",
        help="learn each texture at every angle, for specimens that may lie any way round",
    )
    parser.add_argument(
        "--ndim",
        type=int,
        choices=[2, 3],
        help="2 learns from z-stacks slice by slice, and gives a model for images too (default: 3 "
        "if all the images are z-stacks)",
    )
    parser.add_argument(
        "--pretrained",
        nargs="?",
        const=True,
        metavar="NAME",
        help="add the features of a pretrained network, which is more accurate and far slower: a "
        "model hub's name for it, or a folder (default: facebook/dinov2-small). It needs the "
        "deep extra",
    )
    _add_adapt(parser, "auto")
    parser.set_defaults(adapt=None)  # so that a project's own setting stands


def _add_adapt(parser: ArgumentParser, default: str | None) -> None:
    """With no ``default``, the model keeps its own setting."""
    group = parser.add_mutually_exclusive_group()
    usual = "the default" if default else "by default, as the model was fitted"
    for flag, value, text in [
        ("--auto-adapt", "auto", f"allow for each image's noise and sharpness alone ({usual})"),
        ("--adapt", True, "also correct its exposure, if only that differs between your images"),
        ("--no-adapt", False, "make no allowance at all"),
    ]:
        group.add_argument(
            flag, action="store_const", const=value, default=default, dest="adapt", help=text
        )


def _add_predict(commands: Any) -> None:
    parser = _add_command(
        commands,
        "predict",
        "write a label image for each image",
        "NAME.png shows in colour in any viewer, and 'hmtseg fit' reads it back as a mask. A "
        "GeoTIFF gives a GeoTIFF, and a stack or a calibrated image a TIFF like it. A large "
        "tiled TIFF gives a TIFF and a Zarr store a Zarr store, and both stream through Dask. With "
        "--masks, labelled pixels keep their labels; an image need not have a mask. images.csv "
        "ranks the images by novelty, so label the first ones next; it also gives their exposure.",
    )
    _add_model_and_images(parser)
    _add_masks(parser, "default: as when the model was fitted")
    _add_folder(parser)
    parser.add_argument(
        "--separate",
        action="store_true",
        help="segment adjacent tiles of a map one by one, and not as one scene",
    )
    for name, text in OUTPUTS.items():
        parser.add_argument(f"--{name}", action="store_true", help=f"also write {text}")
    add_object_rules(parser, "--objects and --numbers, while --polygons has all")
    _add_unit(parser)


def _add_unit(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--unit",
        type=_unit,
        choices=[*_METRES, "ha", "px"],
        help="of lengths, and squared of areas (default: m on a map, else um, else px)",
    )


def _add_score(commands: Any) -> None:
    parser = _add_command(
        commands,
        "score",
        "compare a model's labels with true ones",
        "It prints Pa (pixels right), Pb (predicted boundaries that are true), Pc (true boundaries "
        "found) and each class's intersection over union; and from dense masks, the errors in its "
        "area, count and median size. Without --masks, each subfolder of IMAGES is a class.",
    )
    _add_model_and_images(parser)
    _add_masks(parser, "default: as when the model was fitted")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=0,
        metavar="PIXELS",
        help="the distance within which boundaries coincide (default: 0)",
    )
    add_object_rules(parser, "the predicted counts and sizes")


def _add_info(commands: Any) -> None:
    parser = _add_command(
        commands,
        "info",
        "show what a model is for, and what it learned",
        "It prints the classes, channels, pixel size, settings, weights and held-back recall.",
    )
    parser.epilog = PICKLE_WARNING
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file from 'hmtseg fit'")


def _add_demo(commands: Any) -> None:
    parser = _add_command(
        commands,
        "demo",
        "segment a mosaic of the sample textures",
        "It trains on brick, grass and gravel, prints scores and times, and draws a picture.",
    )
    text = "the picture to write (default: hmtseg-demo.png, which each run replaces)"
    _add_output(parser, "FILE", text, required=False)


def _add_paint(commands: Any) -> None:
    parser = _add_command(
        commands,
        "paint",
        "paint strokes in napari, and see the result as you go",
        "It needs the napari extra. It opens IMAGES or a project, and else the sample data.",
    )
    parser.add_argument("images", type=Path, nargs="*", metavar="IMAGES", help=IMAGES)


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="hmtseg",
        description="Segment images by texture, and sketch their contours. Try 'hmtseg demo'.",
        epilog=f"'hmtseg COMMAND --help' lists a command's options. {PICKLE_WARNING}",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for add in (
        _add_demo,
        _add_paint,
        _add_fit,
        _add_predict,
        _add_score,
        _add_info,
    ):
        add(commands)
    add_contours(commands, _add_command, [_add_images, _add_folder, _add_unit], _add_masks)
    add_sampling(commands, _add_command, _add_output, _add_unit)
    add_unlabelled(commands, _add_command, _add_images, _add_folder)
    for command in commands.choices.values():
        command.add_argument(
            "-j", "--jobs", type=_jobs, default=-1, metavar="N", help="threads (default: all cores)"
        )
    return parser
