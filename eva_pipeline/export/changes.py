"""What has happened to a raw dataset since a pair was made from it."""

from dataclasses import dataclass, field
from functools import cache
from itertools import starmap
from typing import Self

from eva_pipeline.base import wording
from eva_pipeline.base.fingerprint import Compare, Fingerprint
from eva_pipeline.catalog.fetching import is_unfetched
from eva_pipeline.export.record import Record, SourceEpisode, description_sha256, metadata_sha256
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import normal_word
from eva_pipeline.model.source import Source


@dataclass
class Changes:
    added: list[int] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)
    verdicts: list[int] = field(default_factory=list)
    metadata: list[int] = field(default_factory=list)
    files: list[int] = field(default_factory=list)
    repaired: list[int] = field(default_factory=list)
    """Episodes that were skipped as broken, and may have been mended."""
    typos: list[str] = field(default_factory=list)
    """Verdicts that may be mistyped, so that nobody can tell where their episodes belong."""
    description: bool = False
    statistics: list[str] = field(default_factory=list)

    @classmethod
    def since(cls, record: Record, source: Source, *, compare: Compare = Compare.CONTENT) -> Self:
        @cache  # Many episodes may share a file.
        def is_same(name: str, then: Fingerprint | None, compare: Compare = Compare.CONTENT) -> bool:
            path = source.root / name
            return not path.is_file() if then is None else then.matches(path, compare)

        changes = cls()
        unseen: dict[int, Episode] = {}
        for episode in source.episodes:
            if unseen.setdefault(episode.index, episode) is not episode:
                changes.metadata.append(episode.index)
        # The ranges of a take share all that is compared.
        for then in {each.index: each for each in record.episodes}.values():
            now = unseen.pop(then.index, None)
            if now is None:
                changes.removed.append(then.index)
                continue
            changes._compare_rows(then, now, source)
            is_alike = all(is_same(name, fingerprint, compare) for name, fingerprint in then.files.items())
            # A commit on the Hub never changes, whichever of its files are here.
            if not is_alike and not (list(then.files) == now.files and is_unfetched(now)):
                changes.files.append(then.index)
        for skipped in record.skipped:
            now = unseen.pop(skipped.index, None)
            said = now and metadata_sha256(source, now, skipped.task_indices)
            if said != skipped.metadata_sha256 or not all(starmap(is_same, skipped.files.items())):
                changes.repaired.append(skipped.index)
        changes.added = list(unseen)
        changes.description = (
            record.description_sha256 != description_sha256(source)
            or record.info_digest not in (None, source.info.digest)
            or list(record.side_files) != list(source.side_files.whole)
            or not all(starmap(is_same, record.side_files.items()))
        )
        if not (changes.added or changes.removed):  # Then they change as a matter of course.
            changes.statistics = [
                name for name, then in record.statistics_files.items() if not is_same(name, then)
            ]
        return changes

    @property
    def altered(self) -> set[int]:
        """The exported episodes that are no longer what they were."""
        return {*self.removed, *self.verdicts, *self.metadata, *self.files}

    def without_files(self, source: Source) -> list[int]:
        """The exported episodes that are still listed, but of which the source has lost files."""
        changed = set(self.files)
        return [
            episode.index
            for episode in source.episodes
            if episode.index in changed and not all((episode.root / file).exists() for file in episode.files)
        ]

    def contradictions(self) -> list[str]:
        """The changes that make the pair wrong."""
        kinds = {
            "the verdict of {} changed": self.verdicts,
            "the metadata of {} changed": self.metadata,
            "the files of {} changed": self.files,
            "{} left the dataset": self.removed,
        }
        described = _described(kinds)
        if self.description:
            described.append("info.json or another metadata file changed")
        return described + self.typos

    def additions(self) -> list[str]:
        """The changes that only make the pair incomplete."""
        kinds = {"{} came after the export": self.added, "the skipped {} changed": self.repaired}
        return [*_described(kinds), *(f"{name} changed" for name in self.statistics)]

    def _compare_rows(self, then: SourceEpisode, now: Episode, source: Source) -> None:
        if normal_word(now.row.fields.get("qc_verdict")) != then.verdict:
            self.verdicts.append(then.index)
        elif metadata_sha256(source, now, then.task_indices) != then.metadata_sha256:
            self.metadata.append(then.index)
        if suspected_typo := now.row.suspected_typo("qc_verdict") or now.row.suspected_typo("quality"):
            self.typos.append(f"in episode {now.index}, {suspected_typo}")


def _described(kinds: dict[str, list[int]]) -> list[str]:
    return [text.format(wording.name_episodes(indices)) for text, indices in kinds.items() if indices]
