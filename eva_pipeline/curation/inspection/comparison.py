"""The checks that compare an episode with the others. They need only what inspection has stored."""

from statistics import median

import numpy as np

from eva_pipeline.base.grouping import by_key
from eva_pipeline.curation.inspection.course import Course
from eva_pipeline.curation.inspection.findings import Inspected, NotChecked, found
from eva_pipeline.curation.inspection.grasp_checks import Grasps
from eva_pipeline.curation.inspection.near_duplicates import near_duplicates
from eva_pipeline.curation.inspection.route_checks import Routes
from eva_pipeline.curation.inspection.usual import MIN_PEERS
from eva_pipeline.model.codes import Code
from eva_pipeline.settings.inspection import Inspection

Tasks = dict[int, tuple[str, ...]]
"""By episode."""

OF_GRASPS = ("no_grasp", "regrasp")
OF_ROUTES = ("aborted", "unusual_ending")


def compare_lengths(inspected: list[Inspected], tasks: Tasks, rules: Inspection) -> None:
    """Within the task if it has enough episodes, and otherwise with all."""
    readable = (each for each in inspected if each.length)
    lengths = by_key((task, each.length) for each in readable for task in (None, tasks[each.episode_index]))
    usual = {task: median(own) for task, own in lengths.items() if len(own) >= MIN_PEERS}
    for each in inspected:
        typical = usual.get(tasks[each.episode_index], usual.get(None))
        if typical is None:
            mark_unchecked([each], ("length_outlier",), f"there are fewer than {MIN_PEERS} episodes")
        elif each.length and not 1 / rules.length_ratio < each.length / typical < rules.length_ratio:
            detail = f"{each.length} frames, where {typical:g} is usual"
            each.findings.append(found(Code.length_outlier, None, detail))


def compare_digests(inspected: list[Inspected]) -> None:
    for first, *copies in by_key((each.digest, each) for each in inspected if each.digest).values():
        detail = f"its motion is exactly that of episode {first.episode_index}"
        for each in (each for each in copies if each.episode_index != first.episode_index):
            each.findings.append(found(Code.duplicate_episode, None, detail))


def compare_courses(inspected: list[Inspected], tasks: Tasks) -> None:
    without = [each for each in inspected if each.length and not each.course]
    mark_unchecked(without, (*OF_ROUTES, *OF_GRASPS, "near_duplicate"), "no state shows the robot's course")
    few = []
    alike = by_key(((tasks[e.episode_index], len(e.course.by_time)), e) for e in inspected if e.course)
    for peers in alike.values():
        courses = [each.course for each in peers if each.course]
        _compare_pairs(peers, courses)
        if len(peers) < MIN_PEERS:
            few += peers
        else:
            _compare_with_usual(peers, courses)
    mark_unchecked(few, (*OF_ROUTES, *OF_GRASPS), f"the task has fewer than {MIN_PEERS} episodes")


def _compare_pairs(peers: list[Inspected], courses: list[Course]) -> None:
    for copy, first in near_duplicates(courses).items():
        if not any(each.code is Code.duplicate_episode for each in peers[copy].findings):
            detail = f"its motion is almost that of episode {peers[first].episode_index}"
            peers[copy].findings.append(found(Code.near_duplicate, None, detail))


def _compare_with_usual(peers: list[Inspected], courses: list[Course]) -> None:
    grasps, routes = Grasps.of(courses), Routes.of(courses)
    if not any(grasps.strokes):
        mark_unchecked(peers, OF_GRASPS, "no gripper is seen to work in this task")
    if routes is None:
        mark_unchecked(peers, OF_ROUTES, "the joints stand still in most episodes of this task")
        findings = list(grasps.findings(np.zeros(len(peers), bool)))
    else:
        lengths = [each.length for each in peers]
        findings = [*routes.findings(grasps, lengths), *grasps.findings(routes.is_aborted(grasps))]
        for each, deviation in zip(peers, routes.deviation.tolist(), strict=True):
            each.ratios = each.ratios | {"route": deviation}
    for place, finding in findings:
        peers[place].findings.append(finding)


def mark_unchecked(inspected: list[Inspected], codes: tuple[str, ...], reason: str) -> None:
    gaps = [NotChecked(code=code, reason=reason) for code in codes]
    for each in inspected:
        each.not_checked.extend(gaps)
