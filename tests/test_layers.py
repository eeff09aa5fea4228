"""Imports point down only."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import hmtseg_sklearn

PACKAGE = Path(hmtseg_sklearn.__file__).parent
# From the bottom up. A folder imports from itself and from those before it.
ORDER = [
    "_compute",
    "_grid",
    "_validation",
    "_persistence",
    "_wavelets",
    "_features",
    "_contours",
    "_hmt",
    "_segment.data",
    "_segment.evidence",
    "_segment.decode",
    "_segment.adapt",
    "_segment",
    "_formats",
    "_segment.estimator",
    "_unlabelled",
    "public",
    "batch",
    "io._batch",  # the runner's names, as `io` offers them
    "napari._core",
    "napari",
    "_cli",
]
FILES = sorted(path.relative_to(PACKAGE.parent) for path in PACKAGE.rglob("*.py"))


def layer(module):
    inner = f"{module.partition('.')[2]}.".replace("__main__", "_cli")
    folders = [name for name in ORDER if inner.startswith(f"{name}.")]
    return ORDER.index(max(folders, key=len, default="public"))


def imports(path):
    for node in ast.walk(ast.parse((PACKAGE.parent / path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), ".".join(path.parts[:-1]))
            yield from (f"{base}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", FILES, ids=Path.as_posix)
def test_no_import_points_up(path):
    own = layer(".".join(path.with_suffix("").parts))
    names = list(imports(path))
    assert not [name for name in names if name.startswith(PACKAGE.name) and layer(name) > own]
    if not path.stem.endswith(("estimator", "classifier", "transformers", "_persistence")):
        assert own >= ORDER.index("public") or "sklearn.base" not in " ".join(names)


@pytest.mark.parametrize("path", FILES, ids=Path.as_posix)
def test_no_object_is_asked_for_a_private_attribute_of_another(path):
    nodes = ast.walk(ast.parse((PACKAGE.parent / path).read_text(encoding="utf-8")))
    assert not [
        ast.unparse(node)
        for node in nodes
        if isinstance(node, ast.Attribute)
        and re.fullmatch("_(?!_|replace|asdict|fields).*", node.attr)
        and ast.unparse(node.value) not in ("self", "super()")
    ]


@pytest.mark.parametrize("path", [x for x in FILES if "_cli" in x.parts], ids=Path.as_posix)
def test_the_command_imports_public_names_only(path):
    names = [name for name in imports(path) if name.startswith(f"{PACKAGE.name}.")]
    assert not [name for name in names if "._" in name.replace("._cli.", ".")]


@pytest.mark.parametrize("path", [x for x in FILES if "napari" in x.parts], ids=Path.as_posix)
def test_the_plugin_imports_public_names_only_and_its_core_no_window(path):
    names = [x for x in imports(path) if not x.startswith(f"{PACKAGE.name}.napari.")]
    assert not [name for name in names if "._" in name]
    if "_core" in path.parts:
        assert not [name for name in names if name.startswith(("napari", "qtpy", "superqt"))]
