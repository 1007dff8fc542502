"""Chooses the episodes to hold out for validation."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.model.key import EpisodeKey


@dataclass(frozen=True)
class Candidate:
    index: int
    key: EpisodeKey
    task: tuple[str, ...]
    is_accepted: bool = True
    is_held_out: bool | None = None
    """Where it has been so far. None if nowhere yet."""
    is_fixed: bool = False
    """Whether it must stay there: a person has said so, or an export has had it."""
    cut_from: Hashable = None
    """The take that an import or export has cut it out of, if one has."""


def duplicates(candidates: list[Candidate]) -> list[list[Candidate]]:
    """In groups that have one state and one action, or are of one take. Still episodes are each alone."""
    groups: dict[object, list[Candidate]] = defaultdict(list)
    takes = {each.key.digest: each.cut_from for each in candidates if each.cut_from}
    for each in candidates:
        content = takes.get(each.key.digest, each.key.digest) if each.key.motion else each.index
        groups[each.cut_from or content].append(each)
    return list(groups.values())


def choose_held_out(candidates: list[Candidate], share: float) -> set[int]:
    """That share of each task's accepted episodes, as far as whole episodes and the fixed ones allow."""
    accepted = Counter(each.task for each in candidates if each.is_accepted)
    held_out, taken = set[int](), Counter[tuple[str, ...]]()
    free: dict[tuple[str, ...], list[list[Candidate]]] = defaultdict(list)

    def hold_out(group: list[Candidate]) -> None:
        held_out.update(each.index for each in group)
        taken.update(each.task for each in group if each.is_accepted)

    for group in duplicates(candidates):
        if any(each.is_fixed and each.is_held_out for each in group):
            hold_out([each for each in group if each.is_held_out or not each.is_fixed])
        elif not any(each.is_fixed for each in group) and (own := [e for e in group if e.is_accepted]):
            free[own[0].task].append(group)
    for groups in free.values():
        groups.sort(key=lambda group: (_reluctance(group), _draw(group)), reverse=True)

    def priority(task: tuple[str, ...]) -> tuple[int, float, str]:
        """A task that is a whole episode short comes first. Then it counts that none is moved across."""
        shortfall, group = share * accepted[task] - taken[task], free[task][-1]
        rank = -1 if shortfall >= 1 else _reluctance(group) if shortfall > 0 else 3
        return rank, -shortfall, _draw(group)

    wanted = max(1, math.floor(share * accepted.total() + 0.5)) if share else 0
    queue = sorted((priority(task), task) for task in free)
    while queue and taken.total() < wanted:
        _, task = heapq.heappop(queue)
        group = free[task].pop()
        sizes = Counter(each.task for each in group if each.is_accepted)
        if all(taken[own] + size < accepted[own] for own, size in sizes.items()):
            hold_out(group)
        if free[task]:
            heapq.heappush(queue, (priority(task), task))
    return held_out


def _reluctance(group: list[Candidate]) -> int:
    """Those that are held out already come first, and those that have been for training last."""
    sides = {each.is_held_out for each in group}
    return 0 if True in sides else 2 if False in sides else 1


def _draw(group: list[Candidate]) -> str:
    """From the content, so that no number or name sways it."""
    return value_sha256([group[0].key.digest, "" if group[0].key.motion else group[0].index])
