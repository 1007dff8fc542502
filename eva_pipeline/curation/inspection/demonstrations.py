"""Judges each take against the others of its task: first whether the task was done, then how well."""

from collections import Counter
from collections.abc import Iterable, Iterator

from eva_pipeline.base.grouping import by_key
from eva_pipeline.curation.inspection.comparison import mark_unchecked
from eva_pipeline.curation.inspection.execution import Executions
from eva_pipeline.curation.inspection.findings import Inspected, found
from eva_pipeline.curation.inspection.look_checks import MIN_LOOKS, look_warnings
from eva_pipeline.curation.inspection.scene_checks import empty_grasps, misses, scene_warnings
from eva_pipeline.model.codes import Code
from eva_pipeline.model.meanings import sarm
from eva_pipeline.model.row import FAILURE, SUBTASKS, SUCCESS, EpisodeRow

MIN_TAKES = 10
OF_EXECUTION = ("shaky", "detour", "hesitant")
# What the outcome or the scene outranks.
SIGNS_OF_FAILURE = (Code.aborted, Code.unusual_ending, Code.no_grasp, Code.not_done, Code.empty_grasp)
USUAL_SUBTASK = 0.8


def compare_demonstrations(inspected: list[Inspected], episodes: list[EpisodeRow]) -> None:
    rows = {row.index: row for row in episodes}
    by_task = by_key((tuple(rows[each.episode_index].tasks), each) for each in inspected if each.length)
    for peers in by_task.values():
        if len(peers) < MIN_TAKES:
            codes = ("not_done", "empty_grasp", "unusual_start", *OF_EXECUTION)
            mark_unchecked(peers, codes, f"the task has fewer than {MIN_TAKES} episodes")
        else:
            _compare_executions(peers)
            _compare_scenes(peers)
            _warn(peers, _missing_subtasks([rows[each.episode_index] for each in peers]))
    for each in inspected:
        _follow_outcome(each, rows[each.episode_index].outcome)


def _compare_executions(takes: list[Inspected]) -> None:
    peers = [each for each in takes if each.execution and each.course]
    if len(peers) < MIN_TAKES:
        mark_unchecked(takes, OF_EXECUTION, "no state shows the robot's course")
        return
    executions = Executions([each.execution for each in peers if each.execution])
    _warn(peers, executions.warnings())
    for place, each in enumerate(peers):
        each.ratios = each.ratios | executions.ratios(place)


def _compare_scenes(takes: list[Inspected]) -> None:
    judged = set[int]()
    alike = by_key(((*each.scene.names, each.scene.widths.shape), each) for each in takes if each.scene)
    for peers in alike.values():
        scenes = [each.scene for each in peers if each.scene]
        if len(scenes) < MIN_TAKES:
            continue
        _warn(peers, empty_grasps(scenes))
        if missed := misses(scenes) if scenes[0].names else None:
            _warn(peers, scene_warnings(*missed))
            for each, ratio in zip(peers, missed[0].tolist(), strict=True):
                each.ratios = each.ratios | {"result": ratio}
                judged.add(each.episode_index)
                if ratio <= 1:  # However the robot went about it.
                    _drop(each, (Code.aborted, Code.unusual_ending, Code.no_grasp))
    for camera, peers in by_key((camera, each) for each in takes for camera in each.looks).items():
        if len(peers) >= MIN_LOOKS:
            for place, code, detail in look_warnings(camera, [each.looks[camera] for each in peers]):
                if code is not Code.not_done or "result" not in peers[place].ratios:
                    _warn(peers, [(place, code, detail)])
            judged.update(each.episode_index for each in peers)
    unjudged = [each for each in takes if each.episode_index not in judged]
    mark_unchecked(unjudged, ("not_done",), "neither a column nor a camera shows what the task changes")


def _missing_subtasks(rows: list[EpisodeRow]) -> Iterator[tuple[int, Code, str]]:
    labelled = {place: own for place, row in enumerate(rows) if (own := _subtask_texts(row))}
    counts = Counter(text for own in labelled.values() for text in own)
    usual = [text for text, count in counts.items() if count >= USUAL_SUBTASK * max(len(labelled), MIN_TAKES)]
    for place, own in labelled.items():
        if missing := [text for text in usual if text not in own]:
            yield place, Code.missing_subtask, f"it lacks {missing[0]!r}, which the task's other takes have"


def _subtask_texts(row: EpisodeRow) -> set[str]:
    if SUBTASKS in row.edit:
        return {text for _, text in row.edit[SUBTASKS]}
    stated = sarm.subtasks(row.fields, sarm.DENSE) if sarm.has_subtasks(row.fields, sarm.DENSE) else []
    return {str(text) for text, _ in stated}


def _follow_outcome(inspected: Inspected, outcome: str | None) -> None:
    if outcome == SUCCESS:
        _drop(inspected, SIGNS_OF_FAILURE)
    elif outcome == FAILURE:
        _drop(inspected, (Code.not_done,))
        inspected.findings.append(found(Code.not_done, None, "its outcome is a failure"))


def _warn(peers: list[Inspected], warnings: Iterable[tuple[int, Code, str]]) -> None:
    for place, code, detail in warnings:
        last = peers[place].length - 1
        frames = {Code.not_done: (last, last), Code.unusual_start: (0, 0)}.get(code)
        peers[place].findings.append(found(code, frames, detail))


def _drop(inspected: Inspected, codes: tuple[Code, ...]) -> None:
    inspected.findings = [each for each in inspected.findings if each.code not in codes]
