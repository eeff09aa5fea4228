"""The report, with the intervals of points that were checked."""

import numpy as np
from PIL import Image

from hmtseg_sklearn import BoundaryRefinementSegmenter, batch, measure
from tests.painted import scene


def test_the_report_gives_the_intervals_and_says_how_they_were_made(tmp_path):
    Image.fromarray(scene()).save(path := tmp_path / "a.png")
    model = BoundaryRefinementSegmenter.as_published()
    maps = model.fit([scene()[:, :80], scene()[:, 80:]], ["<b>", "grass"]).predict([scene()])
    points = measure.sample_points(maps, 50, random_state=0)
    points["reference"] = np.where(points["column"] < 80, "<b>", "grass")
    areas = measure.estimate_areas(maps, points)
    for given in (areas, None):
        batch.segment_files(
            model, path, tmp_path / "out", outputs="report", areas=given, resume=True
        )
        text = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
        interval = f"({areas['share_low'][0]:.1%} to {areas['share_high'][0]:.1%})"
        assert (interval in text) == ("by 50 points" in text) == (given is areas)
        assert ("no correction for their errors" in text) == (given is None) and "<b>" not in text
