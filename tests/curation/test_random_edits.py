"""Random edits and mixes of numbered frames. Every value and frame must come out where they say."""

import random

import numpy as np
import pytest

from eva_pipeline import edit_episodes, merge_datasets, open_export, set_verdict
from tests.support.datasets import CAMERAS, export, label, make_dataset, read_rows, snapshot, state
from tests.support.meanings import (
    FLAG_FEATURES,
    LANGUAGE,
    language,
    last_frame_flags,
    moving_until,
    subtask_at,
    turn,
)
from tests.support.shown import shown_labels, table
from tests.support.v3 import make_v3

VIDEOS = {
    "h264": {"g": "6", "bf": "2", "b_strategy": "0", "sc_threshold": "0"},
    "av1": {"codec": "libsvtav1", "g": "4", "preset": "12"},
}


def make_source(root, layout, video, lengths):
    """`lengths` is by take, which is the number in the pictures and the seed of the values."""
    if layout == "v3":
        return make_v3(root, list(lengths), lengths=lengths, video=video), list(range(len(lengths)))
    episodes = [{"episode_index": take, "length": length, "video": video} for take, length in lengths.items()]
    return make_dataset(root, episodes), list(lengths)


def edit_at_random(chance, raw, index, take, length):
    """Returns what the episode is then expected to be, or None if it is rejected."""
    start, end = sorted(chance.sample(range(length + 1), 2)) if chance.random() < 0.8 else (0, length)
    task, split = chance.choice([None, "pour", "叠杯子"]), chance.choice([None, None, "val"])
    edit_episodes(raw, index, trim=(start, end), task=task, split=split)
    if take % 10 and chance.random() < 0.2:
        set_verdict(raw, index, "fail")
        return None
    return {"take": take, "length": length, "frames": range(start, end), "task": task or "stack"} | {
        "is_held_out": split == "val",
        "source_episode_index": index,
    }


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_every_value_and_frame_is_where_the_edits_say(tmp_path, seed):
    chance, sources, expected = random.Random(seed), [], []
    is_mix = seed >= 4
    for number in range(2 if is_mix else 1):
        layout, codec = ("v21", "v3")[(seed + number) % 2], list(VIDEOS)[(seed // 2 + number) % 2]
        lengths = {10 * number + take: chance.randint(5, 20) for take in range(3)}
        raw, indices = make_source(tmp_path / f"day{number}", layout, VIDEOS[codec], lengths)
        edited = [
            edit_at_random(chance, raw, index, *take)
            for index, take in zip(indices, lengths.items(), strict=True)
        ]
        sources.append(raw)
        expected += filter(None, edited)
    raw, camera, step = sources[0], CAMERAS[1], 1
    if is_mix:
        camera, step, size = (
            "observation.images.hand",
            (1, 2, 1, 3)[seed % 4],
            (None, None, "32x32", "96x64")[seed % 4],
        )
        mix = {"rename": {CAMERAS[1]: camera}, "drop": ["action"], "fps": 30 / step, "size": size}
        raw = merge_datasets(tmp_path / "mix", sources, **mix)
    before = [snapshot(source) for source in sources]
    formats = {"v21": "v21", "v3": "v3", "embedded": ("hdf5", "mcap")[seed % 2]}
    exports = {kind: export(raw, name, deep=True).path for kind, name in formats.items()}
    for part, is_held_out in (("accepted", False), ("accepted/val", True)):
        if own := [episode for episode in expected if episode["is_held_out"] is is_held_out]:
            assert_holds(exports, part, own, camera, step, is_mix)
    assert [snapshot(source) for source in sources] == before


def assert_holds(exports, part, expected, camera, step, is_mix):
    kept = [(episode, frame) for episode in expected for frame in episode["frames"][::step]]
    labels = [(episode["take"], 1, frame) for episode, frame in kept]
    values = [state(episode["take"], episode["length"])[frame].tolist() for episode, frame in kept]
    for name in ("v21", "v3"):
        accepted = exports[name] / part
        rows, tasks = table(accepted), [row["task"] for row in read_rows(accepted / "meta/tasks.jsonl")]
        assert shown_labels(accepted, camera) == labels
        assert rows["observation.state"].to_pylist() == values
        assert [tasks[index] for index in rows["task_index"].to_pylist()] == [
            each["task"] for each, _ in kept
        ]
        assert rows["index"].to_pylist() == list(range(len(kept)))
        assert rows["frame_index"].to_pylist() == [
            (frame - each["frames"].start) // step for each, frame in kept
        ]
        for row, episode in zip(read_rows(accepted / "meta/episodes.jsonl"), expected, strict=True):
            assert row["source_episode_index"] == episode["source_episode_index"]
            assert range(*row.get("source_frames", [episode["length"]])) == episode["frames"]
            assert row.get("source_dataset") == (f"day{episode['take'] // 10}" if is_mix else None)
    embedded = open_export(exports["embedded"] / part)
    numbers = range(len(expected))
    assert [label(picture) for n in numbers for picture in embedded.frames(n, camera)] == labels
    assert np.concatenate([embedded.column(n, "observation.state") for n in numbers]).tolist() == values


def with_random_meanings(chance, length):
    """An episode for `make_dataset`, and the subtask and the event that each of its frames has."""
    starts = [0, *sorted(chance.sample(range(1, length), 3))]
    texts = [f"step {sum(start <= frame for start in starts)}" for frame in range(length)]
    ends, event = [*starts[1:], length], chance.randrange(length)
    turns = [turn(texts[start], timestamp=start / 30) for start in starts]
    columns = {
        "language_persistent": language([turns] * length, timed=True),
        "language_events": language(
            [[turn("stop", "interjection")] * (n == event) for n in range(length)], timed=False
        ),
    }
    row = {
        "dense_subtask_names": [texts[start] for start in starts],
        "dense_subtask_start_frames": starts,
        "dense_subtask_end_frames": [end - 1 for end in ends],
        "sub_tasks": [{"start": a, "end": b, "text": texts[a]} for a, b in zip(starts, ends, strict=True)],
    }
    columns |= last_frame_flags(length) | moving_until(length - 10, length)
    return {"length": length, "columns": columns} | row, texts, event


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_every_frame_keeps_its_subtask_its_event_and_its_ending(tmp_path, seed):
    chance, step = random.Random(seed), 1 + seed % 3
    takes = [with_random_meanings(chance, chance.randint(25, 60)) for _ in range(6)]
    features = FLAG_FEATURES | dict.fromkeys(("language_persistent", "language_events"), LANGUAGE)
    raw = make_dataset(tmp_path / "raw", [episode for episode, _, _ in takes], cameras=(), features=features)
    # Each ends either in its last ten frames, where the robot rests, or well before them.
    trims = [
        range(chance.randrange(8), len(texts) - chance.choice([0, chance.randrange(9), 15]))
        for _, texts, _ in takes
    ]
    for index, trim in enumerate(trims):
        edit_episodes(raw, index, trim=(trim.start, trim.stop))
    accepted = export(merge_datasets(tmp_path / "mix", [raw], fps=30 / step)).accepted
    rows, frames = read_rows(accepted / "meta/episodes.jsonl"), table(accepted).to_pylist()
    for row, trim, (_, texts, event) in zip(rows, trims, takes, strict=True):
        own = [frame for frame in frames if frame["episode_index"] == row["episode_index"]]
        expected = [texts[frame] for frame in trim[::step]]
        assert [subtask_at(frame["language_persistent"], frame["timestamp"]) for frame in own] == expected
        assert [
            span["text"] for span in row["sub_tasks"] for _ in range(span["start"], span["end"])
        ] == expected
        sarm = zip(
            *(row[f"dense_subtask_{name}"] for name in ("names", "start_frames", "end_frames")), strict=True
        )
        assert [text for text, start, end in sarm for _ in range(start, end + 1)] == expected
        landing = [min(-(-(event - trim.start) // step), len(own) - 1)] if event in trim else []
        assert [n for n, frame in enumerate(own) if frame["language_events"]] == landing
        last, is_whole = [False] * (len(own) - 1) + [True], len(texts) - trim.stop < 15
        assert [frame["next.done"] for frame in own] == last
        for name in ("next.success", "next.reward"):
            assert [frame[name] for frame in own] == [flag and is_whole for flag in last]
