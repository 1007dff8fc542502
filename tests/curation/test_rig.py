"""The rig's timeline, and who hears of it."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from eva_pipeline import edit_episodes, merge_datasets, set_verdict
from eva_pipeline.curation.inspection.look import Look
from eva_pipeline.curation.inspection.rig import RigSample, Timeline
from eva_pipeline.settings.inspection import Inspection
from recorder.rig_watch import RigWatch
from tests.curation.takes import Robot
from tests.support.commands import answer, refusal

ARM, TAKES, AT = Robot(fps=20), 12, 6


def take(seed, zero=0, latency=2):
    state, action = ARM.take(seed, seconds=6)
    state = np.vstack([state[[0] * latency], state[:-latency]])
    state[:, 1] += zero
    return state, action


def rig(root, **changed):
    return ARM.dataset(root, [take(n, **changed if n >= AT else {}) for n in range(TAKES)])


def changes(raw):
    found = answer("inspect", raw, "--workers", "1")["rig_changes"]
    return [(each["episode_index"], own) for each in found for own in each["changes"]]


def test_a_zero_that_moved_is_found_with_its_joint_and_size(tmp_path):
    [(index, change)] = changes(rig(tmp_path, zero=0.05))
    assert (index, change["kind"], change["subject"]) == (AT, "joint_zero", "joint_1")
    assert change["after"] - change["before"] == pytest.approx(0.05, abs=0.005)


def test_a_longer_latency_is_found(tmp_path):
    [(index, change)] = changes(rig(tmp_path, latency=4))
    assert (index, change["kind"]) == (AT, "latency")
    assert (change["before"], change["after"]) == pytest.approx((100, 200), abs=10)


def test_a_change_between_the_sources_of_a_mix_is_found(tmp_path):
    monday = ARM.dataset(tmp_path / "monday", [take(n) for n in range(4)])
    tuesday = ARM.dataset(tmp_path / "tuesday", [take(n, zero=0.05) for n in range(4, 8)])
    assert [index for index, _ in changes(merge_datasets(tmp_path / "mix", [monday, tuesday]))] == [4]
    found = answer("inspect", monday, "--workers", "1")
    assert found["rig_changes"] == [] and "fewer than 6" in found["rig_not_checked"][0]


def test_one_odd_take_or_a_new_task_is_no_change(tmp_path):
    takes = [take(n, zero=0.2 * (n == 3)) for n in range(TAKES)]
    for values in (values for own in takes[AT:] for values in own):
        values[:, :-1] += 0.7
    assert changes(ARM.dataset(tmp_path, takes, ["pick"] * AT + ["pour"] * AT)) == []


def view(room, take, left=0, light=1.0, blur=0, objects=0):
    """A room's background, with an object that lies elsewhere in each take."""
    tiles = np.random.default_rng(room).integers(60, 200, (12, 20, 3), np.uint8)
    picture = Image.fromarray(tiles).resize((200, 120), Image.Resampling.NEAREST)
    x, y = np.random.default_rng(take).integers(20, 40, 2).tolist()
    picture.paste((250, 40, 40), (x + objects, y, x + objects + 30, y + 30))
    picture = picture.crop((left, 0, left + 160, 120)).filter(ImageFilter.GaussianBlur(blur))
    return (np.asarray(picture) * light).astype(np.uint8)


def camera_changes(pictures, fps=lambda take: 30.0, held=lambda take: 0.0):
    looks = [{name: Look.of(own, own, held(n)) for name, own in pictures(n).items()} for n in range(TAKES)]
    timeline = Timeline([RigSample(n, ("pick",), None, own, fps(n)) for n, own in enumerate(looks)])
    return [(each.episode_index, own.kind, own.detail) for each in timeline.changes() for own in each.changes]


@pytest.mark.parametrize(
    ("changed", "kind", "said"),
    [
        ({"left": 7}, "camera_view", "4% left"),
        ({"room": 2}, "camera_view", "another view"),
        ({"light": 0.7}, "camera_brightness", "brightness of top"),
        ({"blur": 2}, "camera_focus", "sharpness of top"),
    ],
)
def test_a_cameras_change_is_found(changed, kind, said):
    [found] = camera_changes(lambda n: {"top": view(take=n, **{"room": 1} | (changed if n >= AT else {}))})
    assert found[:2] == (AT, kind) and said in found[2]


def test_objects_that_lie_elsewhere_from_some_take_on_are_no_change():
    assert camera_changes(lambda n: {"top": view(1, n, objects=80 * (n >= AT))}) == []


def test_exchanged_cameras_are_one_change():
    found = camera_changes(lambda n: {"a": view(1 + (n >= AT), n), "b": view(2 - (n >= AT), n)})
    assert found == [(AT, "exchanged_cameras", "a and b were exchanged")]


def test_the_real_rate_of_a_camera_and_of_the_robot_is_watched():
    halved = camera_changes(lambda n: {"top": view(1, n)}, held=lambda n: 0.5 * (n >= AT))
    assert halved == [(AT, "camera_rate", "the real rate of top went from 30 to 15 fps")]
    slower = camera_changes(lambda n: {}, fps=lambda n: 24.0 if n >= AT else 30.0)
    assert slower == [(AT, "frame_rate", "the frame rate went from 30 to 24 fps")]


def test_the_operator_hears_of_a_change_at_the_third_take(tmp_path):
    raw, watch, heard = rig(tmp_path, zero=0.05), RigWatch(Inspection()), []
    for index in range(AT + 3):
        watch.note_saved(raw, index)
        heard.append(watch.warning)
    assert not any(heard[:-1]) and f"from episode {AT} on: joint_1" in heard[-1]


def test_the_report_has_each_groups_figures_and_the_timeline(tmp_path):
    raw = rig(tmp_path, zero=0.05)
    edit_episodes(raw, "0-3", properties={"operator": "<b>a</b>"})
    set_verdict(raw, 0, "fail")
    figures = answer("report", raw, "--by", "operator", "--workers", "1")
    groups = [(each["name"], each["episodes"], each["yield"]) for each in figures["groups"]]
    assert groups == [("(none)", 8, 1), ("<b>a</b>", 4, 0.75)]
    assert [each["episode_index"] for each in figures["rig_changes"]] == [AT]
    assert len(figures["coverage"]["episodes"]) == TAKES
    page = Path(figures["path"]).read_text()
    assert f"From episode {AT} on" in page and "&lt;b&gt;a" in page and "<b>a" not in page
    assert "task, source, day, operator" in refusal("report", raw, "--by", "operater")


def test_the_report_replaces_only_its_own_page(tmp_path):
    raw = ARM.dataset(tmp_path, [take(0)])
    page, _ = (Path(answer("report", raw, "--workers", "1")["path"]) for _ in range(2))
    page.write_text("my notes")
    assert "left alone" in refusal("report", raw) and page.read_text() == "my notes"
