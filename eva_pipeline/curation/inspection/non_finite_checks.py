"""NaN and infinity. A channel that no episode has is the dataset's fault, and no take's."""

from collections.abc import Iterator, Sequence

from eva_pipeline.base import wording
from eva_pipeline.curation.inspection.findings import Inspected, found
from eva_pipeline.model import roles
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.non_finite import Channels, NonFinite, unmeasured_channels
from eva_pipeline.settings.inspection import Inspection


def non_finite_findings(columns: dict[str, NonFinite], rules: Inspection) -> Iterator[Finding]:
    for name, (_, frames) in columns.items():
        if frames:
            count = wording.count(sum(last + 1 - first for first, last in frames), "frame")
            yield _finding(name, (frames[0][0], frames[-1][1]), count, rules)


def compare_missing_channels(inspected: Sequence[Inspected], rules: Inspection) -> None:
    """Of the episodes in which a channel has no finite value, though it has in others."""
    everywhere = unmeasured(inspected)
    for each in inspected:
        for name, (channels, _) in each.non_finite.items():
            if set(channels) - set(everywhere.get(name, ())):
                each.findings.append(_finding(name, (0, each.length - 1), "every frame", rules))


def unmeasured(inspected: Sequence[Inspected]) -> Channels:
    return unmeasured_channels(each.non_finite for each in inspected if each.length)


def _finding(column: str, frames: tuple[int, int], where: str, rules: Inspection) -> Finding:
    is_trained_on = roles.is_signal(column) or column in (rules.state, rules.action)
    detail = f"{column} holds NaN or infinity in {where}"
    return found(Code.non_finite_value, frames, detail, is_only_warning=not is_trained_on)
