"""Imports point down only."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import hmtseg_sklearn

PACKAGE = Path(hmtseg_sklearn.__file__).parent
LAYERS = {"_foundations": 0, "_methods": 1, "_estimators": 2}
PUBLIC_CLASSES, TOP, COMMAND = 3, 4, 5
FILES = sorted(path.relative_to(PACKAGE.parent) for path in PACKAGE.rglob("*.py"))


def layer(module):
    child = [*module.split("."), "__init__"][1]
    if child == "__init__" or child in hmtseg_sklearn.__all__:
        return PUBLIC_CLASSES
    return COMMAND if child in ("_cli", "__main__") else LAYERS.get(child, TOP)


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
    if own < LAYERS["_estimators"]:
        assert not [name for name in names if name.startswith("sklearn.base")]
