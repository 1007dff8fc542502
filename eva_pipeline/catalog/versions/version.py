"""A version: which takes a published pair had, and what had been decided about each."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from eva_pipeline.base.documents import Row
from eva_pipeline.catalog.mix import Mix
from eva_pipeline.model import hub
from eva_pipeline.model.decisions import OUTCOME_ENDS, PAUSES, RANGE_TASKS, ROW_FIELDS, SPLIT, TASK, TRIM
from eva_pipeline.model.edits import NO_EDITS, Edits
from eva_pipeline.model.key import EpisodeKey, EpisodeRef
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.row import CONFIDENCE, OUTCOME, PROPERTY, SUBTASKS, EpisodeRow, Subset
from eva_pipeline.model.source import Source

EDITS = TypeAdapter(Edits)
OPTIONS = TypeAdapter(ExportOptions)


class VersionEpisode(NamedTuple):
    episode_index: int
    """In the dataset or the mix, as it was numbered then."""
    source_index: int
    state: Row
    """All else. It is stored once for all the versions in which it is the same."""

    @property
    def key(self) -> EpisodeKey:
        return EpisodeKey.from_text(self.state["key"])

    @property
    def subset(self) -> Subset:
        return Subset(self.state["subset"])

    @property
    def decided(self) -> Row:
        """Its edits and labels, as the log has them."""
        edits, state = self.edits, self.state
        trim = [frame for own in edits.ranges or filter(None, [edits.trim]) for frame in own]
        fields = {name: state["edits"].get(name) for name in (TASK, RANGE_TASKS, OUTCOME, OUTCOME_ENDS)}
        fields |= {TRIM: trim, PAUSES: [frame for pause in edits.pauses for frame in pause]}
        fields[SPLIT] = state["split"] if state["is_split_decided"] else None
        return {name: value for name, value in fields.items() if value} | dict(state.get("labels", {}))

    @property
    def edits(self) -> Edits:
        return EDITS.validate_python(self.state["edits"]) if self.state["edits"] else NO_EDITS


def episode_state(
    key: EpisodeKey, row: EpisodeRow, edits: Edits, subset: Subset, frames: int, origin: str | None
) -> Row:
    # A rebuild finds the repairs and the added columns again, by the version's options.
    edits = replace(edits.of_whole_take.in_any_format, shortest=None, zeroed={}, columns={})
    labels = {name: value for name, value in row.edit.items() if _is_label(name)}
    return {
        "key": key.to_text(),
        "source": origin,
        "subset": subset.value,
        "frames": frames,
        "tasks": row.tasks,
        "split": row.split,
        "is_split_decided": "split" in row.edit,
        "edits": {} if edits == NO_EDITS else EDITS.dump_python(edits, mode="json", exclude_defaults=True),
        "row": {name: row.fields[name] for name in (*ROW_FIELDS, OUTCOME, "success") if name in row.fields},
    } | ({"labels": labels} if labels else {})


def _is_label(name: str) -> bool:
    return name in (SUBTASKS, CONFIDENCE) or name.startswith(PROPERTY)


def dataset_state(source: Source, options: ExportOptions) -> Row:
    """What a version holds besides its episodes."""
    names = {source.dataset_of(each).root: each.origin for each in source.episodes}
    return {
        "log_position": max(dataset.decisions.latest for dataset in source.stored_datasets),
        "options": OPTIONS.dump_python(
            replace(options.shaping, rebuild_list=options.rebuild_list), mode="json", exclude_defaults=True
        ),
        "info": source.info.fields,
        "wants_retime": source.wants_retime,
        "mix": source.definition if isinstance(source, Mix) else None,
        "sources": [
            {
                "name": names.get(dataset.root),
                "path": os.path.relpath(dataset.root.resolve(), source.root.resolve()),
                "episodes": dataset.episode_count,
            }
            | ({"address": address} if (address := hub.address_of(dataset.root)) else {})
            for dataset in source.stored_datasets
        ],
    }


@dataclass(frozen=True)
class Version:
    id: str
    state: Row
    episodes: list[VersionEpisode]

    @property
    def options(self) -> ExportOptions:
        return OPTIONS.validate_python(self.state["options"])

    @property
    def addresses(self) -> list[str]:
        """Of its sources on the Hub, each with its commit."""
        return [each["address"] for each in self.state["sources"] if "address" in each]

    def source_roots(self, root: Path) -> Iterator[Path]:
        return (Path(os.path.normpath(root.resolve() / each["path"])) for each in self.state["sources"])

    def ref(self, episode: VersionEpisode) -> EpisodeRef:
        source = episode.state["source"]
        return EpisodeRef(episode.key, episode.source_index, self._counts.get(source, 0), source)

    @cached_property
    def _counts(self) -> dict[str | None, int]:
        return {each["name"]: each["episodes"] for each in self.state["sources"]}
