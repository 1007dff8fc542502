"""A v3.0 export keeps the video files that a change does not concern, which is what a delivery reuses."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eva_pipeline import edit_episodes, merge_datasets
from eva_pipeline.model import blocks
from eva_pipeline.model.edits import NO_EDITS
from eva_pipeline.model.row import Decision
from tests.support.datasets import CAMERAS, export, make_dataset, snapshot
from tests.support.decisions import review

LIMIT = 1_000


def slow_dataset(root, episodes, length=20):
    """Four of its episodes fill a video file."""
    return make_dataset(root, [{"length": length}] * episodes, cameras=CAMERAS[:1], fps=0.1)


def videos(raw):
    return set(snapshot(export(raw).accepted / "videos").values())


@pytest.mark.parametrize("episode", [0, 5, 11])
def test_a_verdict_alters_one_video_file(tmp_path, episode):
    before = videos(raw := slow_dataset(tmp_path / "raw", 12))
    review(raw, episode, Decision.FAIL)
    after = videos(raw)
    assert (len(before), len(before - after), len(after - before)) == (3, 1, 1)


def test_a_trim_alters_at_most_one_video_file(tmp_path):
    before = videos(raw := slow_dataset(tmp_path / "raw", 12))
    # The last keeps every packet, since its two frames need all since the only keyframe.
    for trim, altered in (("7:15", 1), ("18:", 0)):
        edit_episodes(raw, "5", trim=trim)
        after = videos(raw)
        assert (len(before - after), len(after - before)) == (altered, altered), trim


def test_a_source_that_grows_leaves_the_video_files_of_the_next_in_a_mix(tmp_path):
    monday, tuesday = slow_dataset(tmp_path / "mon/raw", 2), slow_dataset(tmp_path / "tue/raw", 8, length=21)
    before = videos(mix := merge_datasets(tmp_path / "week", [monday, tuesday]))
    slow_dataset(monday, 3)
    after = videos(mix)
    assert (len(before), len(before - after), len(after - before)) == (3, 1, 1)


@dataclass(frozen=True)
class Planned:
    index: int
    length: int
    untrimmed: int

    @property
    def source(self):
        stored = SimpleNamespace(index=self.index, row=SimpleNamespace(length=self.untrimmed))
        return SimpleNamespace(origin=None, source_index=self.index, unedited=stored, edits=NO_EDITS)

    def sizes(self):
        return blocks.as_if_untrimmed(self, [self.length], self.length)


def cut(episodes):
    runs = list(blocks.runs(episodes, lambda _: None, Planned.sizes, [LIMIT]))
    assert [episode for run in runs for episode in run] == episodes
    assert all(len(run) == 1 or sum(episode.length for episode in run) <= LIMIT for run in runs)
    return {tuple(episode.index for episode in run) for run in runs}


@settings(deadline=None)
@given(st.lists(st.integers(2, 400), min_size=2, max_size=70), st.data())
def test_whatever_the_lengths_a_change_reaches_no_further_than_one_full_shard(lengths, data):
    episodes = [Planned(index, length, length) for index, length in enumerate(lengths)]
    at = data.draw(st.integers(0, len(episodes) - 1))
    before, rest = cut(episodes), episodes[:at] + episodes[at + 1 :]
    trimmed = Planned(at, data.draw(st.integers(1, lengths[at])), lengths[at])
    assert cut([*episodes[:at], trimmed, *episodes[at + 1 :]]) == before
    assert sum(lengths[index] for run in cut(rest) - before for index in run) <= LIMIT
    assert sum(lengths[index] for run in before - cut(rest) for index in run if index != at) <= LIMIT
    cut([*rest, episodes[at]])  # As a validation episode, which is placed last.


def test_episodes_of_one_length_keep_their_boundaries_however_many_go_or_come():
    episodes = [Planned(index, 100, 100) for index in range(21)]
    assert cut(episodes) == {tuple(range(8)), tuple(range(8, 16)), tuple(range(16, 21))}
    assert cut(episodes[::5]) == {(0, 5), (10, 15), (20,)}
    assert cut(episodes[:18]) - cut(episodes) == {(16, 17)}
