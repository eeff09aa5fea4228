"""The runner's names that `io` has always offered. Nothing in `io` itself uses them."""

from ..batch._errors import _named as _named
from ..batch._job import FILE_ERRORS as FILE_ERRORS
from ..batch._job import Report as Report
from ..batch._segmenting import segment_files as segment_files
