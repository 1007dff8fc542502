"""Whether a take did its task, how well, and what the reviewers' verdicts teach."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from eva_pipeline import edit_episodes, list_episodes, set_verdict
from eva_pipeline.curation.inspection.findings import Code
from eva_pipeline.curation.inspection.look import Look
from eva_pipeline.curation.inspection.look_checks import look_warnings
from tests.curation.takes import Robot, codes, swerved
from tests.support.commands import answer, done
from tests.support.datasets import edit_json, read_json, table_of

ARM, GOOD = Robot(fps=10), 14
SCENE = "observation.environment_state"


def warnings_of(raw):
    return {
        each["episode_index"]: own
        for each in answer("inspect", raw, "--workers", "1")["episodes"]
        if (own := {found["code"] for found in each["findings"] if found["severity"] != "note"})
    }


def shaky(take):
    tremor = np.random.default_rng(0).normal(0, 0.02, take[0][:, :-1].shape)
    for values in take:
        values[:, :-1] += tremor
    return take


def hesitant(take):
    frames = np.arange(len(take[0]))
    return tuple(np.repeat(values, np.where(frames == len(frames) // 5, 70, 1), axis=0) for values in take)


def roundabout(take):
    away = np.interp(np.linspace(0, 1, len(take[0])), [0.1, 0.2, 0.3], [0, 2.5, 0])
    for values in take:
        values[:, :3] += away[:, None]
    return take


def empty_handed(take):
    state, action = take
    state[:, -1] = action[:, -1]
    return take


@pytest.mark.parametrize(
    ("flaw", "code"),
    [(shaky, "shaky"), (hesitant, "hesitant"), (roundabout, "detour"), (empty_handed, "empty_grasp")],
)
def test_a_flaw_is_named_and_ranks_under_every_good_take(tmp_path, flaw, code):
    *good, bad = ARM.inspect(tmp_path, [*map(ARM.take, range(GOOD)), flaw(ARM.take(99))])
    assert code in codes(bad) and not any(map(codes, good))
    assert bad.score < min(each.score for each in good)


def test_too_few_takes_are_not_checked(tmp_path):
    *_, bad = ARM.inspect(tmp_path, [*map(ARM.take, range(6)), shaky(ARM.take(99))])
    assert "shaky" not in codes(bad) and "shaky" in {each.code for each in bad.not_checked}


def test_a_shorter_way_that_grasps_and_ends_as_usual_is_not_aborted(tmp_path):
    takes = [ARM.take(seed) for seed in range(GOOD)]
    for values in takes[0]:
        values[:, :-1] = values[0, :-1] + 0.3 * (values[:, :-1] - values[0, :-1])
    assert "aborted" not in codes(ARM.inspect(tmp_path, takes)[0])


def with_scenes(root, misplaced):
    """An object goes from anywhere to a goal, which lies anywhere too."""
    raw, random = ARM.dataset(root, list(map(ARM.take, range(GOOD)))), np.random.default_rng(0)
    for episode in range(GOOD):
        table = pq.read_table(table_of(raw, episode))
        start, goal = random.uniform(0, 0.3, 2), random.uniform(0.5, 1, 2)
        end = goal + random.normal(0, 0.005, 2) + 0.2 * (episode == misplaced)
        scene = np.c_[np.linspace(start, end, len(table)), np.tile(goal, (len(table), 1))]
        pq.write_table(table.append_column(SCENE, pa.array(scene.tolist())), table_of(raw, episode))
    features = read_json(raw / "meta/info.json")["features"] | {SCENE: {"dtype": "float64", "shape": [4]}}
    edit_json(raw / "meta/info.json", features=features)
    return raw


def test_an_object_that_misses_its_goal_is_not_done_until_a_person_says_otherwise(tmp_path):
    raw = with_scenes(tmp_path, misplaced=3)
    assert warnings_of(raw) == {3: {"not_done"}}
    assert list_episodes(raw)[3]["subset"] == "accepted"
    edit_episodes(raw, 3, outcome="success")
    edit_episodes(raw, 5, outcome="failure")
    assert warnings_of(raw) == {5: {"not_done"}}


def test_a_take_that_lacks_the_others_subtask_is_named(tmp_path):
    raw = ARM.dataset(tmp_path, list(map(ARM.take, range(GOOD))))
    edit_episodes(raw, "all", subtasks={0: "reach", 50: "place"})
    edit_episodes(raw, 2, subtasks={0: "reach"})
    assert warnings_of(raw) == {2: {"missing_subtask"}}


def table_top(banana, plate, hand=False):
    picture = Image.new("RGB", (160, 120), (150, 150, 150))
    picture.paste((30, 60, 200), (plate, 70, plate + 44, 110))
    picture.paste((230, 210, 30), (*banana, banana[0] + 24, banana[1] + 12))
    picture.paste((210, 90, 70), (0, 0, 40 * hand, 40 * hand))
    return np.asarray(picture)


def test_pictures_show_a_hand_at_the_start_and_a_banana_beside_the_plate():
    random, looks = np.random.default_rng(0), []
    for take in range(20):
        plate, start = int(random.integers(0, 110)), (int(random.integers(45, 130)), 10)
        end = (plate + 10, 45 if take == 7 else 84)
        looks.append(Look.of(table_top(start, plate, hand=take == 4), table_top(end, plate)))
    assert [each[:2] for each in look_warnings("top", looks)] == [(4, Code.unusual_start), (7, Code.not_done)]


def test_twenty_verdicts_put_first_the_takes_like_the_failed_ones_and_reject_none(tmp_path):
    bad = range(0, 50, 4)
    raw = ARM.dataset(tmp_path, [swerved(ARM.take(n)) if n in bad else ARM.take(n) for n in range(50)])
    set_verdict(raw, "0-18", "pass")
    set_verdict(raw, list(bad[:5]), "fail")
    assert not any(each["resemblance"] for each in answer("inspect", raw, "--workers", "1")["episodes"])
    set_verdict(raw, 19, "pass")
    waiting = answer("inspect", raw, "--workers", "1")["episodes"][20:]
    waiting.sort(key=lambda each: -each["resemblance"]["suspicion"])
    assert {each["episode_index"] for each in waiting[:6]} <= set(bad)
    assert waiting[0]["resemblance"]["why"] == "its route" and set(waiting[0]["resemblance"]["like"]) <= set(
        bad
    )
    assert "is like the failed episodes" in done("inspect", raw, "--workers", "1")
    assert {row["subset"] for row in list_episodes(raw)[20:]} == {"accepted"}
