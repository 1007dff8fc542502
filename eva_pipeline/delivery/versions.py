"""A dataset's versions, each with its tags and its deliveries."""

from bisect import bisect_right
from datetime import datetime
from itertools import groupby

from eva_pipeline.base.documents import Row
from eva_pipeline.delivery.migration import migrated_deliveries
from eva_pipeline.export.versions.recording import complete_log
from eva_pipeline.export.versions.tags import tags_of
from eva_pipeline.model.source import Source

TOTALS = ("accepted", "rejected", "accepted_hours")


def list_versions(dataset: Source) -> list[Row]:
    """The oldest first. A state that the dataset has returned to is there again, under the same id."""
    tags, versions = tags_of(dataset.root), list[Row]()
    for id, group in groupby(complete_log(dataset).lines, lambda line: line["version"]):
        lines = list(group)
        versions.append(
            {"id": id, "published_at": lines[0]["at"]}
            | {name: lines[0][name] for name in TOTALS}
            | {name: lines[0][name] for name in ("addresses", "plugins") if lines[0].get(name)}
            | {"formats": list(dict.fromkeys(line["format"] for line in lines))}
            | {"tags": [tag for tag, version in tags.items() if version == id], "deliveries": []}
        )
    for delivery in migrated_deliveries(dataset):
        if own := [version for version in versions if version["id"] == delivery.version]:
            times = [datetime.fromisoformat(version["published_at"]) for version in own]
            own[max(0, bisect_right(times, delivery.started_at) - 1)]["deliveries"].append(delivery.to_json())
    return versions
