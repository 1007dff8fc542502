"""What LeRobot's two language columns share: lists of turns, each with a style and perhaps a camera."""

import re

from eva_pipeline.base.documents import Row
from eva_pipeline.base.tables import Column
from eva_pipeline.model.edits import Edits

COORDINATES = re.compile(r'"(bbox|point|points|keypoints?)"\s*:')


def holds_turns(column: Column) -> bool:
    return all(isinstance(turn, dict) for turns in column if turns is not None for turn in turns)


def topic(turn: Row) -> tuple[object, ...]:
    """LeRobot finds a turn by these, and fails where two of one topic hold at once."""
    return turn.get("style"), turn.get("role"), turn.get("camera")


def with_new_cameras(turns: list[Row], edits: Edits) -> list[Row]:
    """Without those about a dropped camera, or about pixels of a resized one."""
    # A question goes with its answer.
    of_pixels = {
        (turn.get("style"), turn["camera"])
        for turn in turns
        if turn.get("camera") in edits.sizes
        and (turn.get("style") == "trace" or COORDINATES.search(turn.get("content") or ""))
    }
    return [
        turn | {"camera": edits.renamed[turn["camera"]]} if turn.get("camera") in edits.renamed else turn
        for turn in turns
        if turn.get("camera") not in edits.dropped
        and (turn.get("style"), turn.get("camera")) not in of_pixels
    ]
