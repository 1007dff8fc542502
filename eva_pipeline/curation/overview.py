"""A dataset's figures for its lead: by group, and where its takes start and grasp."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median

import numpy as np

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import SettingsError
from eva_pipeline.base.grouping import by_key
from eva_pipeline.catalog.editing import kept_length
from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.curation.inspection.motion import Motion
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.properties import as_text, properties_of
from eva_pipeline.model.row import Subset
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule
from eva_pipeline.model.statistics import numeric
from eva_pipeline.settings.inspection import Inspection

NONE = "(none)"
Take = tuple[Episode, Inspected]


def grouping(source: Source, name: str) -> Callable[[Episode], str]:
    """A property outranks the names that are known here."""
    properties = dict.fromkeys(own for row in source.rows for own in properties_of(row))
    known: dict[str, Callable[[Episode], object]] = {
        "task": lambda each: " / ".join(each.row.tasks),
        "source": lambda each: each.origin or source.name,
        "day": lambda each: as_text(each.row.fields.get("started_at"))[:10],
    }
    if name in properties:
        return lambda each: as_text(properties_of(each.row).get(name)) or NONE
    if name not in known:
        raise SettingsError(
            f"No episode of {source.name} has {name!r}. Give one of {', '.join(known | properties)}."
        )
    return lambda each: as_text(known[name](each)) or NONE


def groups(takes: Sequence[Take], group_of: Callable[[Episode], str], rule: SplitRule) -> list[Row]:
    members = by_key((group_of(take[0]), take) for take in takes)
    return [{"name": name} | _figures(own, rule) for name, own in sorted(members.items())]


def coverage(takes: Sequence[Take], rules: Inspection, rule: SplitRule) -> Row | None:
    """Each take's start and grasp, in the two joints that the grasps differ most in."""
    placed = [
        (episode, own.scene.poses) for episode, own in takes if own.scene and own.scene.poses.shape[1] > 1
    ]
    placed = [each for each in placed if each[1].shape[1] == placed[0][1].shape[1]]
    if not placed:
        return None
    state = Motion.of(numeric(placed[0][0].columns()), placed[0][0].info, rules).state
    assert state is not None
    names = np.array(state.names)[~state.grippers]
    quartiles = np.quantile([poses[-1] for _, poses in placed], (0.25, 0.75), axis=0)
    axes = np.sort(np.argsort(quartiles[0] - quartiles[1], kind="stable")[:2])
    points = [
        {
            "episode_index": episode.index,
            "task": " / ".join(episode.row.tasks),
            "subset": rule.subset(episode.row).value,
            "start": poses[0, axes].tolist(),
            "grasp": poses[1, axes].tolist() if len(poses) > 1 else None,
        }
        for episode, poses in placed
    ]
    return {"axes": names[axes].tolist(), "episodes": points}


def _figures(takes: list[Take], rule: SplitRule) -> Row:
    seconds = [kept_length(episode) / episode.info.fps for episode, _ in takes]
    accepted = sum(rule.subset(episode.row) is Subset.ACCEPTED for episode, _ in takes)
    codes = Counter(code for _, own in takes for code in sorted(set(own.problems)))
    return {
        "episodes": len(takes),
        "accepted": accepted,
        "yield": accepted / len(takes),
        "hours": sum(seconds) / 3600,
        "median_score": median(own.score for _, own in takes),
        "median_seconds": round(median(seconds), 2),
        "findings": dict(codes.most_common()),
    }
