"""ImageJ's regions of interest, as shapes in pixels with the fields that may hold their class."""

import re
from functools import reduce
from typing import Any

import numpy as np
import roifile
import shapely
from roifile import ROI_SUBTYPE, ROI_TYPE

OVAL_SEGMENTS = 64  # of a quarter of its outline
_LINES = (ROI_TYPE.LINE, ROI_TYPE.FREELINE, ROI_TYPE.POLYLINE, ROI_TYPE.ANGLE)
_CAPTIONS = (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.ARROW, ROI_SUBTYPE.IMAGE)
_MADE_UP = re.compile(r"\d{4,}(-\d+)+")  # the ROI Manager names a shape after its place
_COUNTER = re.compile(r"[-_ ]\d+$")  # and tells those of one name apart by a number


def read_rois(contents: list[bytes]) -> list[tuple[Any, dict[str, Any], tuple[int, int] | None]]:
    """Each one's geometry, its fields, and its frame and slice if it names them."""
    rois = [roifile.ImagejRoi.frombytes(content) for content in contents]
    return [(_geometry(x), _fields(x), _plane(x)) for x in rois if x.subtype not in _CAPTIONS]


def _fields(roi: Any) -> dict[str, Any]:
    name = None if _MADE_UP.fullmatch(roi.name) else _COUNTER.sub("", roi.name)
    group = roi.group or None
    color = roi.hexcolor(roi.stroke_color)
    return {"class": name or group, "name": roi.name, "group": group, "color": color}


def _plane(roi: Any) -> tuple[int, int] | None:
    """ImageJ counts from 1, and has 0 for a shape that shows on every plane."""
    frame, depth = roi.t_position, roi.z_position or roi.position
    return (max(frame - 1, 0), max(depth - 1, 0)) if frame or depth else None


def _geometry(roi: Any) -> Any:
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL) and not roi.composite:
        return _box_or_oval(roi)
    paths = [np.asarray(path, float) for path in roi.coordinates(multi=True)]
    if roi.roitype not in (*_LINES, ROI_TYPE.POINT):
        # Of a composite shape, what lies within two outlines is a hole.
        areas = [shapely.make_valid(shapely.Polygon(path)) for path in paths if len(path) > 2]
        return reduce(shapely.symmetric_difference, areas, shapely.Polygon())
    centres = paths[0] + 0.5  # areas are given by pixels' corners, and these by their centres
    if roi.roitype == ROI_TYPE.POINT or len(centres) < 2:
        return shapely.MultiPoint(centres)
    line, width = shapely.LineString(centres), roi.float_stroke_width or roi.stroke_width
    return line.buffer(width / 2, cap_style="flat") if width > 1 else line


def _box_or_oval(roi: Any) -> Any:
    corner, sides = (roi.left, roi.top), (roi.right - roi.left, roi.bottom - roi.top)
    if roi.subpixelrect:
        corner, sides = (roi.xd, roi.yd), (roi.widthd, roi.heightd)
    if roi.roitype == ROI_TYPE.OVAL:
        disc = shapely.Point(0.5, 0.5).buffer(0.5, quad_segs=OVAL_SEGMENTS)
        return shapely.transform(disc, lambda points: points * sides + corner)
    box = shapely.box(*corner, *np.add(corner, sides))
    radius = min(roi.rounded_rect_arc_size, min(sides) - 1) / 2
    return box.buffer(-radius).buffer(radius) if radius > 0 else box
