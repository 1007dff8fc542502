"""The table of matches, as a function."""

import numpy as np
import pytest

from eva_pipeline.model.key import CameraKey, EpisodeKey, EpisodeRef, Match, match_keys

SCENE = np.random.default_rng(0).integers(40, 200, (4, 6, 3), np.uint8)
KEY = EpisodeKey(90, "d1", "01", ("5a", "ac"), ("5a", "ac", "ef"), (CameraKey("c1", SCENE.tobytes()),))


def showing(*scenes):
    return KEY._replace(
        cameras=tuple(CameraKey("c2", np.ascontiguousarray(each).tobytes()) for each in scenes)
    )


@pytest.mark.parametrize(
    ("other", "match"),
    [
        (KEY, Match.SAME),
        (KEY.short(), Match.SAME),
        (KEY._replace(columns=(*KEY.columns, "ff")), Match.SAME),
        (KEY._replace(columns=("5a", "ac")), Match.SAME),
        (KEY._replace(cameras=()), Match.SAME),
        (showing(SCENE + 4), Match.SAME),
        (showing(255 - SCENE, SCENE), Match.SAME),
        (KEY._replace(columns=("5a", "ac", "e0")), Match.DOUBTFUL),
        (KEY._replace(digest="d2", motion=("5a", "a0"), columns=("5a", "a0", "ef")), Match.DOUBTFUL),
        (EpisodeKey(90, "d2", "01", ("50", "a0"), ("50", "a0")), Match.DOUBTFUL),
        (EpisodeKey(90, "d2", "02", ("50", "a0"), ("50", "a0"), KEY.cameras), Match.DOUBTFUL),
        (showing(SCENE + 10), Match.DOUBTFUL),
        (showing(SCENE[..., ::-1]), Match.DOUBTFUL),
        (showing(SCENE[::-1, ::-1]), Match.DOUBTFUL),
        (showing(SCENE - 25), Match.ANOTHER),
        (KEY._replace(length=89), Match.ANOTHER),
        (EpisodeKey(90, "d2", "02", ("50", "a0"), ("50", "a0", "ef")), Match.ANOTHER),
        (EpisodeKey(90), Match.ANOTHER),
    ],
)
def test_the_match_is_the_same_both_ways(other, match):
    assert match_keys(KEY, other) is match_keys(other, KEY) is match


def test_a_key_comes_back_from_its_text_and_other_text_is_none():
    assert EpisodeKey.from_text(KEY.to_text()) == KEY
    ref = EpisodeRef(KEY.short(), 3, 40, "../a b/杯")
    assert EpisodeRef.parse(ref.to_text()) == ref
    assert [EpisodeRef.parse(text) for text in ("", "3/40/", "3/40/90:zz::::", f"3/40/{KEY.to_text()}")] == [
        None
    ] * 4
