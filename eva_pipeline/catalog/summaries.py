"""The last inspection's scores and findings in one file, for a reader that must answer at once.

It is not checked against the episodes' files, so that reader goes on to recall each episode.
"""

import json
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.catalog.cache import cache_path, load, store
from eva_pipeline.model.episode import Episode

Summaries = dict[str, Row]
"""By `summary_key`."""


def summary_key(episode: Episode) -> str:
    """Inspection judges what is kept, so a summary holds for one trim."""
    return f"{episode.row.id} {episode.edits.ranges or episode.edits.trim} {episode.edits.step}"


def write_summaries(raw: Path, rules_key: str, summaries: Summaries) -> None:
    store(_path(raw), json.dumps([rules_key, summaries]).encode())


def read_summaries(raw: Path, rules_key: str | None = None) -> Summaries:
    """Those made under these rules, or with None under any."""
    made_under, summaries = json.loads(load(_path(raw)) or b"[null, {}]")
    return dict(summaries) if rules_key in (None, made_under) else {}


def _path(raw: Path) -> Path:
    return cache_path(raw, "inspection_summary", "the latest")
