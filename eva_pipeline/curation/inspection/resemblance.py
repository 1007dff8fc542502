"""Learns from the verdicts so far which of the other takes are like the failed ones. It only orders them."""

from collections.abc import Iterator, Sequence

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.course import stacked
from eva_pipeline.curation.inspection.findings import Inspected, Resemblance
from eva_pipeline.model.row import EpisodeRow, Verdict, normal_word

MIN_VERDICTS, MIN_OF_EACH = 20, 3
# Of each verdict, the latest so many takes are learnt from.
MAX_OF_EACH = 100
NEIGHBOURS = 2
# An aspect counts as far as it tells failed from passed takes better than this, where a half is chance.
LEAST_SEPARATION = 0.7
SCORE_WEIGHT, SCORE_MARGIN = 0.1, 10
SCORE = "its score"


def add_resemblances(inspected: list[Inspected], rows: list[EpisodeRow]) -> None:
    by_index, takes = {row.index: row for row in rows}, [each for each in inspected if each.length]
    verdicts = np.array(
        [normal_word(by_index[each.episode_index].fields.get("qc_verdict")) or "" for each in takes]
    )
    failed, passed = (
        np.flatnonzero(verdicts == each)[-MAX_OF_EACH:] for each in (Verdict.FAIL, Verdict.PASS)
    )
    if len(failed) + len(passed) < MIN_VERDICTS or min(len(failed), len(passed)) < MIN_OF_EACH:
        return
    scores = np.array([each.score for each in takes], float)
    evidence = {SCORE: _standardised(-np.log(scores + 1))}
    weights, nearest = {SCORE: max(SCORE_WEIGHT, _weight(evidence[SCORE], failed, passed))}, {}
    # The many that the checks have found would hide what the few others have in common.
    kinds = [failed, failed[scores[failed] >= np.quantile(scores[passed], 0.1) - SCORE_MARGIN]]
    tasks = np.unique([repr(by_index[each.episode_index].tasks) for each in takes], return_inverse=True)[1]
    for name, features in _aspects(takes):
        for task in range(tasks.max() + 1):
            features[tasks == task] -= np.median(features[tasks == task], axis=0)
        (to_failed, nearest[name]), (to_passed, _) = (_distances(features, own) for own in (failed, passed))
        softening = 0.1 * np.median(to_passed) + 1e-9
        evidence[name] = _standardised(np.log((to_passed + softening) / (to_failed + softening)))
        weights[name] = max(_weight(evidence[name], own, passed) for own in kinds if len(own) >= MIN_OF_EACH)
    # Only what speaks against a take counts: one that is ordinary in all else may still have the one fault.
    shares = np.array([weights[name] ** 2 * np.logaddexp(0, 2 * own) for name, own in evidence.items()])
    total, names = shares.sum(axis=0), list(evidence)
    boundary = (np.median(total[failed]) + np.median(total[passed])) / 2
    for place in np.flatnonzero(verdicts == ""):
        why = names[shares[:, place].argmax()]
        if why in nearest:
            like = nearest[why][place]
        else:
            like = failed[np.abs(scores[failed] - scores[place]).argsort()]
        takes[place].resemblance = Resemblance(
            suspicion=round(float(total[place] / (total[place] + boundary)), 3),
            like=[takes[each].episode_index for each in like[:NEIGHBOURS]],
            why=why,
        )


def _aspects(takes: list[Inspected]) -> Iterator[tuple[str, Array]]:
    """Each with a row of numbers for each take."""

    aspects: dict[str, Sequence[object]] = {}
    for camera in dict.fromkeys(camera for each in takes for camera in each.looks):
        looks = [each.looks.get(camera) for each in takes]
        aspects |= {
            f"how {camera} starts": [look and look.view[::4, ::4] for look in looks],
            f"what changes in {camera}": [look and look.change for look in looks],
            f"the colours that {camera} ends with": [look and np.sqrt(look.contacts[1]) for look in looks],
        }
    executions, scenes = [each.execution for each in takes], [each.scene for each in takes]
    routes = [stacked([each.course.by_distance])[0] if each.course else None for each in takes]
    roughness = [each.ratios.get("roughness") for each in takes]
    aspects |= {
        "the time that it takes": [own and np.log(own.seconds) for own in executions],
        "the length of its path": [own and np.log(own.path + 1e-9) for own in executions],
        "how jerky it is": [None if own is None else np.log(own) for own in roughness],
        "its pauses": [own and own.paused_sec for own in executions],
        "its route": routes,
        "where it ends": [None if own is None else own[-1] for own in routes],
        "where it grasps": [own and own.poses[-1] for own in scenes],
        "how far its gripper closes": [own and own.widths[1:] for own in scenes],
        "how its scene ends": [each.ratios.get("result") for each in takes],
    }
    return ((name, rows) for name, values in aspects.items() if (rows := _matrix(values)) is not None)


def _matrix(values: Sequence[object]) -> Array | None:
    """A take that lacks the aspect gets the median of the others."""
    rows = [None if value is None else np.ravel(np.asarray(value, np.float32)) for value in values]
    known = [row for row in rows if row is not None]
    if len(known) < len(rows) / 2 or len({len(row) for row in known}) > 1 or not len(known[0]):
        return None
    usual = np.median(known, axis=0)
    return np.asarray(np.nan_to_num([usual if row is None else row for row in rows]))


def _distances(features: Array, examples: Array) -> tuple[Array, Array]:
    """From each take to its nearest examples other than itself: their mean distance, and which they are."""
    squares = (features**2).sum(axis=1)
    apart = np.sqrt(np.maximum(squares[:, None] + squares[examples] - 2 * features @ features[examples].T, 0))
    apart[examples, np.arange(len(examples))] = np.inf
    order = np.argsort(apart, axis=1)[:, :NEIGHBOURS]
    return np.take_along_axis(apart, order, axis=1).mean(axis=1), examples[order]


def _weight(evidence: Array, failed: Array, passed: Array) -> float:
    differences = evidence[failed, None] - evidence[passed]
    return max(0.0, float((differences > 0).mean() + (differences == 0).mean() / 2) - LEAST_SEPARATION)


def _standardised(values: Array) -> Array:
    return np.asarray((values - np.median(values)) / (values.std() + 1e-9))
