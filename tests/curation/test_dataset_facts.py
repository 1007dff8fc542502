"""What is true of a camera in most takes is no fault of any take."""

import numpy as np

from eva_pipeline.curation.inspection.dataset_facts import drop_common_stutter
from eva_pipeline.curation.inspection.findings import Inspected, found
from eva_pipeline.curation.inspection.look import Look
from eva_pipeline.model.codes import Code


def test_a_slow_camera_excuses_no_other_whose_name_starts_like_its_own():
    picture = np.zeros((48, 64, 3), np.uint8)
    looks = {"wrist": Look.of(picture, picture, 0.5), "wrist left": Look.of(picture, picture, 0)}
    takes = [Inspected(episode_index=n, findings=[], not_checked=[], looks=looks) for n in range(5)]
    common, own = (
        found(Code.camera_stutter, None, f"{name} repeats up to 50% of its frames") for name in looks
    )
    takes[0].findings = [common, own]
    drop_common_stutter(takes)
    assert takes[0].findings == [own]
