"""Inspection of what the robot did: the comparison of takes, the score and the suggested trim."""

import json
import shutil

import numpy as np
import pytest

from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.inspection.flagging import apply_findings
from eva_pipeline.curation.inspection.run import Inspector, among_others, inspect_dataset
from eva_pipeline.settings.inspection import Inspection
from tests.curation.takes import ROBOTS, Robot, codes
from tests.support.datasets import edit_row, make_dataset
from tests.support.processes import run

GOOD = 14
ARM = Robot(fps=10)
each_robot = pytest.mark.parametrize("robot", ROBOTS.values(), ids=ROBOTS)


def cut(take, share):
    return tuple(values[: round(share * len(values))] for values in take)


def stale(robot, take):
    state, action = take
    state[0, 1] += 0.1 * robot.unit
    return state, action


def astray(robot, take):
    away = np.interp(np.linspace(0, 1, len(take[0])), [0.75, 0.9], [0, 1.2 * robot.unit])
    for values in take:
        values[:, 0] += away
    return take


def copied(robot, take):
    """With new noise, and without its first frames."""
    state, action = (values[2:] for values in take)
    state[:, :-1] += np.random.default_rng(0).normal(0, 0.002 * robot.unit, state[:, :-1].shape)
    return state, action


def good_and_bad(robot):
    return [(robot.take(seed), set()) for seed in range(GOOD)] + [
        (stale(robot, robot.take(20)), {"stale_first_frame"}),
        (cut(robot.take(21), 0.55), {"aborted"}),
        (robot.take(22, grasp=()), {"no_grasp"}),
        (robot.take(23, grasp=(0.2, 0.28, 0.35, 0.68)), {"regrasp"}),
        (astray(robot, robot.take(24)), {"unusual_ending"}),
        (robot.take(25, grasp=(0.35,)), {"unusual_ending"}),
        (copied(robot, robot.take(3)), {"near_duplicate"}),
        (robot.take(4), {"duplicate_episode"}),
    ]


@each_robot
def test_each_bad_take_gets_its_warning_and_a_lower_score_than_any_good_one(robot, tmp_path):
    takes, expected = zip(*good_and_bad(robot), strict=True)
    inspected = robot.inspect(tmp_path, takes)
    assert [codes(each) for each in inspected] == list(expected)
    assert inspected[-2].findings[-1].detail == "its motion is almost that of episode 3"
    scores = [each.score for each in inspected]
    # A stale first frame, which one trim cures, ranks with the good.
    assert max(scores[GOOD + 1 :]) < min(scores[: GOOD + 1])
    assert apply_findings(read_raw(tmp_path / "raw"), inspected, Inspection(), Workers(1)) == []


def test_takes_are_compared_only_within_a_task_that_has_enough(tmp_path):
    twice = (0.2, 0.28, 0.35, 0.68)
    takes = [ARM.take(seed) for seed in range(16)] + [ARM.take(seed, grasp=twice) for seed in range(16, 22)]
    inspected = ARM.inspect(tmp_path, takes, ["one"] * 16 + ["two"] * 5 + ["rare"])
    assert not any(map(codes, inspected))
    unchecked = ["regrasp" in {gap.code for gap in each.not_checked} for each in inspected]
    assert unchecked == [False] * 21 + [True]


def test_what_many_takes_do_is_no_fault(tmp_path):
    takes = [ARM.take(seed) for seed in range(6)]
    takes += [astray(ARM, ARM.take(seed, grasp=(0.2, 0.28, 0.35, 0.68))) for seed in range(6, 10)]
    assert not any(map(codes, ARM.inspect(tmp_path, takes)))


def test_either_hand_may_do_the_task_while_the_other_trembles(tmp_path):
    def by_hand(seed, hand, **how):
        state, action = ARM.take(seed, **how)
        hands = 1 + np.random.default_rng(seed).choice([0, 0.01], (len(state), 2), p=[0.9, 0.1])
        hands[:, hand] = action[:, -1]
        columns = {
            "action.left_gripper": hands[:, 0],
            "action.right_gripper": hands[:, 1],
            "observation.state": state[:, :2].tolist(),
            "action": None,
        }
        return {"length": len(state), "columns": columns}

    episodes = [*(by_hand(seed, seed % 2) for seed in range(8)), by_hand(8, 0, grasp=())]
    raw = make_dataset(tmp_path / "raw", episodes, fps=ARM.fps, cameras=())
    inspected = inspect_dataset(read_raw(raw), Inspection(), Workers(1))
    assert [codes(each) & {"no_grasp", "regrasp"} for each in inspected] == [set()] * 8 + [{"no_grasp"}]


def test_an_angle_that_wraps_round_is_neither_stale_nor_astray(tmp_path):
    takes = [ARM.take(seed) for seed in range(10)]
    for (state, _), side in zip(takes, [-1] * 9 + [1], strict=True):
        roll = np.pi + np.where(np.arange(len(state)) > 0, side, -side) * 0.004
        state[:, 0] = (roll + np.pi) % (2 * np.pi) - np.pi
    inspected = Robot(fps=10, senses_gripper=False).inspect(tmp_path, takes)
    assert {code for each in inspected for code in codes(each)} == {"wrapped_angle"}


def test_a_take_in_which_nothing_moves_is_aborted_and_gets_no_trim(tmp_path):
    state, action = (values[:1].repeat(120, axis=0) for values in ARM.take(9))
    state[1:, 0] += 0.2
    *_, still = ARM.inspect(tmp_path, [*map(ARM.take, range(5)), (state, action)])
    assert (codes(still), still.suggested_trim) == ({"stale_first_frame", "aborted", "no_grasp"}, None)


@pytest.mark.slow
def test_a_copy_is_found_among_more_takes_than_are_compared_with_each(tmp_path):
    robot = Robot(fps=5)
    takes = [robot.take(seed, seconds=8) for seed in range(330)]
    inspected = robot.inspect(tmp_path, takes + [copied(robot, robot.take(n, seconds=8)) for n in (0, 170)])
    assert [each.episode_index for each in inspected if "near_duplicate" in codes(each)] == [330, 331]


def test_comparing_needs_only_what_is_cached_and_leaves_that_as_it_is(tmp_path):
    first = ARM.inspect(tmp_path, [*map(ARM.take, range(5)), ARM.take(5, grasp=())])
    dataset = read_raw(tmp_path / "raw")
    recalled = list(map(Inspector(dataset.info, Inspection()).recall, dataset.episodes))
    shutil.rmtree(tmp_path)
    assert codes(first[-1]) == {"no_grasp"}
    for _ in range(2):
        again = among_others(recalled, dataset.rows, Inspection())
        assert [each.model_dump_json() for each in again] == [each.model_dump_json() for each in first]


@each_robot
def test_the_trim_leaves_half_a_second_around_the_motion(robot, tmp_path):
    state, action = robot.take(0)
    sets_off, arrives = 0.1 * len(state), 0.9 * len(state)
    [inspected] = robot.inspect(tmp_path, [(state, action)])
    start, end = inspected.suggested_trim
    assert (sets_off - start) / robot.fps == pytest.approx(0.5, abs=0.3)
    assert (end - arrives) / robot.fps == pytest.approx(0.5, abs=0.3)
    [again] = robot.inspect(tmp_path / "trimmed", [(state[start:end], action[start:end])])
    assert again.suggested_trim is None


def test_the_trim_cuts_a_stale_first_frame_of_a_take_that_starts_at_once(tmp_path):
    take = stale(ARM, tuple(values[10:-10] for values in ARM.take(0)))
    assert ARM.inspect(tmp_path, [take])[0].suggested_trim == (1, len(take[0]))


def test_the_trim_keeps_a_late_release_that_only_the_action_shows(tmp_path):
    robot = Robot(fps=10, senses_gripper=False)
    state, action = robot.take(0, grasp=(0.35, 0.96), seconds=40)
    _, end = robot.inspect(tmp_path, [(state, action)])[0].suggested_trim
    assert 0.96 * len(state) < end < len(state)


def test_the_trim_keeps_a_slow_creep(tmp_path):
    state, action = ARM.take(0)
    state, action = (np.r_[values, values[-1:].repeat(200, axis=0)] for values in (state, action))
    for values in (state, action):
        values[-200:, 0] += np.linspace(0, 0.4, 200)
    assert ARM.inspect(tmp_path, [(state, action)])[0].suggested_trim[1] > len(state) - 60


def test_the_trim_keeps_the_driving_of_a_base(tmp_path):
    driving = [[0.2 * (30 <= frame < 60)] for frame in range(100)]
    episode = {"length": 100, "columns": {"observation.state": [[0.0] * 3] * 100, "action": driving}}
    features = {"action": {"dtype": "float32", "shape": [1], "names": ["base.linear_x"]}}
    raw = make_dataset(tmp_path / "raw", [episode], fps=10, cameras=(), features=features)
    assert inspect_dataset(read_raw(raw), Inspection(), Workers(1))[0].suggested_trim == (25, 65)


def test_the_recorders_flag_lowers_the_score_and_our_own_does_not_count_twice(tmp_path):
    takes = [ARM.take(seed) for seed in range(2)]
    takes[1][0][40, 0] = np.nan
    raw = ARM.dataset(tmp_path, takes)
    edit_row(raw, 0, quality="red", quality_issues=[{"code": "stream_gap"}])
    for _ in range(2):
        inspected = inspect_dataset(read_raw(raw), Inspection(), Workers(1))
        assert [each.score_parts["recording"] for each in inspected] == [20, 20]
        apply_findings(read_raw(raw), inspected, Inspection(), Workers(1))


def test_the_command_shows_the_score_its_parts_and_the_trim(tmp_path):
    raw = ARM.dataset(tmp_path, [stale(ARM, ARM.take(0))])
    [episode] = json.loads(run("inspect", raw, "--json", "--workers", "1").stdout)["episodes"]
    assert set(episode) == {
        *("episode_index", "findings", "not_checked"),
        *("score", "score_parts", "suggested_trim", "resemblance"),
    }
    parts = episode["score_parts"]
    assert (parts["recording"], parts["demonstration"], parts["route"]) == (99, 100, 100)
    assert episode["score"] == round(0.99 * parts["activity"]) < 100
