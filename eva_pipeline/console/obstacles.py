"""What would stop an export of an episode, as the planner's own scan finds it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog import non_finite
from eva_pipeline.catalog.scanning import Scanner
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.skipping import is_unwanted
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import EpisodeRow, Verdict


class Obstacle(NamedTuple):
    broken: str
    non_finite: str

    def why_blocked(self, row: EpisodeRow) -> str:
        """Empty if its verdict keeps the episode out of the export's way."""
        if self.broken:
            return "" if is_unwanted(row) else self.broken
        return f"it was passed, but has {self.non_finite}" if row.verdict is Verdict.PASS else ""


def obstacles_of(episodes: Sequence[Episode]) -> list[Obstacle | None]:
    found = []
    for scan in Scanner().scan_all(episodes, Workers(1)):
        broken = "; ".join(f"{each.place}: {each.detail}" for each in scan.findings if each.is_error)
        holes = "; ".join(each.detail for each in non_finite.episode_findings([scan]))
        found.append(Obstacle(broken, holes) if broken or holes else None)
    return found


def has_overlong_trim(episode: Episode) -> bool:
    return bool(episode.edits.trim and (episode.edits.trim[1] or 0) > episode.source_length)


def still_broken(raw: Path, indices: list[int]) -> list[int]:
    """Of the episodes that stopped an export, those that have been neither repaired nor failed since."""
    episodes = [each for each in read_raw(raw).episodes if each.index in indices] if indices else []
    found = zip(episodes, obstacles_of(episodes), strict=True)
    return [each.index for each, own in found if own and own.broken and own.why_blocked(each.row)]
