"""From the records of format 2 to today's, with the same results."""

from typing import Any

# The fields that each kind of record has gained, with the values that format 2 left in the code.
_ADDED: dict[str, dict[str, Any]] = {
    "adaptation": {"corrects_exposure": True},
    "channels": {"compression": None},
    "novelty": {"n_pooled": 16, "usual_deviation": 0.5},
    "decoder": {
        "known": {"kind": "known labels", "hold": 30.0, "pull": 3.0, "fade": 0.05},
        "edges": None,
        "temperature": 1.0,
    },
}
_RENAMED = {"filters": {"faint": "epsilon"}}


def from_format_2(value: Any) -> Any:
    if isinstance(value, dict):
        names = _RENAMED.get(value["kind"], {})
        fields = {names.get(name, name): from_format_2(x) for name, x in value.items()}
        return _ADDED.get(value["kind"], {}) | fields
    return tuple(map(from_format_2, value)) if isinstance(value, tuple) else value
