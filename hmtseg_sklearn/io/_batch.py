"""The runner's names that `io` offers too. Nothing in `io` itself uses them."""

from ..batch import Report, cluster_files, inspect_files, segment_files

__all__ = ["Report", "cluster_files", "inspect_files", "segment_files"]
