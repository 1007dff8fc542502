"""The last inspection's scores and findings in one file, for a reader that must answer at once.

It is not checked against the episodes' files, so that reader goes on to recall each episode.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.catalog.cache import cache_path, load, store
from eva_pipeline.curation.inspection.findings import Inspected, to_json
from eva_pipeline.model.episode import Episode

Summaries = dict[str, Row]
"""By `summary_key`."""


def summary_key(episode: Episode) -> str:
    """Inspection judges what is kept, so a summary holds for one trim."""
    return f"{episode.row.id} {episode.edits.trim} {episode.edits.step}"


def summarize(inspected: Iterable[tuple[Episode, Inspected]]) -> Summaries:
    return {
        summary_key(episode): {
            "score": each.score,
            "score_parts": each.score_parts,
            "findings": list(map(to_json, each.findings)),
        }
        for episode, each in inspected
    }


def write_summaries(raw: Path, rules_key: str, summaries: Summaries) -> None:
    store(_path(raw, rules_key), json.dumps(summaries).encode())


def read_summaries(raw: Path, rules_key: str) -> Summaries:
    return dict(json.loads(load(_path(raw, rules_key)) or b"{}"))


def _path(raw: Path, rules_key: str) -> Path:
    return cache_path(raw, "inspection_summary", rules_key)
