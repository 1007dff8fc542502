"""What is true of a camera in most takes. It is said once, and is no fault of any take."""

from collections.abc import Iterator, Sequence

import numpy as np

from eva_pipeline.base.grouping import by_key
from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.curation.inspection.usual import MIN_PEERS
from eva_pipeline.model.codes import Code

LEAST_HELD_SHARE = 0.2
# A take that repeats this much more than the camera usually does has a fault of its own.
MORE_THAN_USUAL = 0.15
OFF_RATE = 0.05


def drop_common_stutter(inspected: Sequence[Inspected]) -> None:
    for camera, usual in _held_shares(inspected).items():
        for each in inspected:
            if (look := each.looks.get(camera)) and (look.held_share or 0) <= usual + MORE_THAN_USUAL:
                each.findings = [
                    own
                    for own in each.findings
                    if own.code is not Code.camera_stutter or not own.detail.startswith(f"{camera} repeats ")
                ]


def dataset_facts(inspected: Sequence[Inspected], fps: float) -> Iterator[str]:
    for camera, share in _held_shares(inspected).items():
        yield f"{camera} is declared at {fps:g} fps, and gives about {fps * (1 - share):.0f}"
    rates = [each.measured_fps for each in inspected if each.measured_fps]
    if rates and abs(np.median(rates) / fps - 1) > OFF_RATE:
        yield f"the dataset is declared at {fps:g} fps, and its times give {np.median(rates):.3g}"


def _held_shares(inspected: Sequence[Inspected]) -> dict[str, float]:
    """Of the cameras that repeat frames in most takes."""
    looks = (named for each in inspected for named in each.looks.items())
    shares = by_key((camera, look.held_share) for camera, look in looks if look.held_share is not None)
    usual = {camera: float(np.median(own)) for camera, own in shares.items() if len(own) >= MIN_PEERS}
    return {camera: share for camera, share in usual.items() if share >= LEAST_HELD_SHARE}
