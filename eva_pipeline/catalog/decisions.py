"""Puts into a snapshot what people have decided beside the rows: our own reviews, edits, and splits."""

import re
from dataclasses import replace

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import FileError, SettingsError
from eva_pipeline.catalog.editing import edited
from eva_pipeline.catalog.entries import Entries, Entry
from eva_pipeline.model import layout
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import APPENDED_SPLIT, TRAIN, EpisodeRow, changed, normal_word
from eva_pipeline.model.source import Source

SPLITS = (TRAIN, "val")
TRIM_END = r"\s*(?:(\d{1,9})|(\d{0,9}\.?\d{1,9})\s*s)?\s*"


def with_decisions(source: Source) -> Source:
    """One file after the other, since the entries of many thousand episodes take much memory."""
    return _with_edits(_with_reviews(source))


def parse_trim(text: str, episode: Episode) -> list[int] | None:
    """START and END in the stored frames. None if it keeps them all."""
    match = re.fullmatch(f"{TRIM_END}:{TRIM_END}", text)
    if match is None:
        raise SettingsError(
            f"episode {episode.index}: the trim {text!r} is not START:END, as in 10:250, 2.5s: or :8s."
        )
    stored = episode.unedited
    length, fps = len(stored.table()), stored.info.fps
    start, end = (
        int(frame) if frame else round(float(seconds) * fps) if seconds else otherwise
        for frame, seconds, otherwise in ((match[1], match[2], 0), (match[3], match[4], length))
    )
    if not start < end <= length:
        raise SettingsError(
            f"episode {episode.index}: the trim {text} is frames {start}:{end}. "
            f"It must keep something within 0:{length}, which is {length / fps:.2f} s."
        )
    return None if (start, end) == (0, length) else [start, end]


def decided(row: EpisodeRow) -> dict[str, str]:
    """What people have decided about an episode, as they would type it. Empty for what they have not."""
    return {
        "qc_verdict": normal_word(row.fields.get("qc_verdict")) or "",
        "qc_note": row.note,
        "trim": ":".join(map(str, row.edit.get("trim", []))),
        "task": row.edit.get("task", ""),
        "split": row.edit.get("split", ""),
    }


def _with_reviews(source: Source) -> Source:
    reviews, episodes = Entries.read(source, layout.OUR_REVIEWS), []
    doubted = {
        episode.index
        for entry in reviews.unmatched
        if _rejects(entry)
        for episode in reviews.identities.lookalikes(entry.identity)
    }
    for episode in source.episodes:
        row = episode.row
        if review := reviews.by_episode.get(episode.index):
            row = replace(row.with_fields(review.fields), review_id=review.id)
        if episode.index in doubted:
            row = replace(row, may_be_rejected=True)
        episodes.append(episode if row is episode.row else replace(episode, row=row))
    return replace(source, episodes=episodes, irregularities=[*source.irregularities, *reviews.findings()])


def _with_edits(source: Source) -> Source:
    edits, splits, episodes = Entries.read(source, layout.EDITS), source.info.split_ranges(), []
    for episode in source.episodes:
        row, index = episode.row, episode.index
        # An export's ranges have all of its episodes.
        appended = None if "dataset_format" in source.info.fields else row.fields.get(APPENDED_SPLIT)
        if split := next((name for name, own in splits.items() if index in own), appended and str(appended)):
            row = replace(row, split=split)
        if edit := edits.by_episode.get(index):
            row = _with_edit(source, row, edit)
        episodes.append(episode if row is episode.row else _applied(replace(episode, row=row)))
    return replace(source, episodes=episodes, irregularities=[*source.irregularities, *edits.findings()])


def _rejects(review: Entry) -> bool:
    verdict = normal_word(review.fields.get("qc_verdict"))
    return verdict != "pass" and (verdict is not None or normal_word(review.fields.get("quality")) == "red")


def _with_edit(source: Source, row: EpisodeRow, entry: Entry) -> EpisodeRow:
    edit = changed({}, entry.fields)
    if not _is_valid(edit):
        cause = f"the edit of episode {row.index} is not a valid trim, task and split: {edit}."
        raise FileError(source.root / layout.EDITS, cause)
    return replace(row, edit=edit, edit_id=entry.id, split=edit.get("split", row.split))


def _is_valid(edit: Row) -> bool:
    match {"trim": [0, 1], "task": "", "split": TRAIN} | edit:
        case {"trim": [int(start), int(end)], "task": str(), "split": str(split), **others}:
            return 0 <= start < end and split in SPLITS and not others
    return False


def _applied(episode: Episode) -> Episode:
    trim, task = episode.row.edit.get("trim"), episode.row.edit.get("task")
    return edited(episode, trim=trim and tuple(trim), task=task) if trim or task else episode
