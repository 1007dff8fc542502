import random
from collections import Counter
from dataclasses import replace

import pytest

from eva_pipeline.model.hold_out import Candidate, choose_held_out
from eva_pipeline.model.key import EpisodeKey


def takes(tasks, motions=None):
    """One for each letter, which is its task. Those of one motion are duplicates."""
    return [
        Candidate(index, EpisodeKey(5, f"take {motion}", motion=("moves",)), (task,))
        for index, (task, motion) in enumerate(zip(tasks, motions or range(len(tasks)), strict=True))
    ]


def held_out_by_task(candidates, share):
    chosen = choose_held_out(candidates, share)
    return Counter(each.task[0] for each in candidates if each.index in chosen)


@pytest.mark.parametrize(
    ("tasks", "share", "expected"),
    [
        ("a" * 30 + "b" * 10, 0.1, {"a": 3, "b": 1}),
        ("a" * 4, 0.1, {"a": 1}),
        ("a" * 4, 0, {}),
        ("aaab", 0.9, {"a": 2}),
        ("abc", 0.5, {}),
    ],
)
def test_each_task_gives_its_share_and_keeps_something(tasks, share, expected):
    assert held_out_by_task(takes(tasks), share) == expected


def test_many_small_tasks_give_the_share_together():
    counts = held_out_by_task(takes("abcdefghij" * 4), 0.1)
    assert list(counts.values()) == [1] * 4


def test_rejected_takes_are_nothing_to_train_on():
    candidates = [replace(each, is_accepted=each.index == 0) for each in takes("aaaa")]
    assert choose_held_out(candidates, 0.5) == set()


@pytest.mark.parametrize("seed", range(30))
def test_duplicates_stay_together_and_fixed_takes_stay_put(seed):
    draw = random.Random(seed)
    tasks, motions = draw.choices("abc", k=30), draw.choices(range(22), k=30)
    first = choose_held_out(takes(tasks[:20], motions[:20]), 0.3)
    later = [
        replace(each, is_held_out=each.index in first, is_fixed=True) if each.index < 20 else each
        for each in takes(tasks, motions)
    ]
    second = choose_held_out(later, 0.4)
    assert {index for index in second if index < 20} == first
    assert not {motions[n] for n in second} & {motions[n] for n in range(30) if n not in second}
    assert {tasks[n] for n in range(30) if n not in second} == set(tasks)


def test_new_takes_make_up_the_share_before_any_old_one_moves():
    first = choose_held_out(takes("a" * 10), 0.2)
    later = [replace(e, is_held_out=e.index in first) if e.index < 10 else e for e in takes("a" * 20)]
    second = choose_held_out(later, 0.2)
    assert (len(second), {index for index in second if index < 10}) == (4, first)
