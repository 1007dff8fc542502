"""Chooses episodes by a SQL expression over a table with a row for each."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from eva_pipeline.base import wording
from eva_pipeline.base.errors import SettingsError
from eva_pipeline.base.signals import keeping_ctrl_c
from eva_pipeline.catalog.editing import kept_length, outcome_of
from eva_pipeline.catalog.matching import with_ids
from eva_pipeline.catalog.mix import Mix
from eva_pipeline.catalog.summaries import read_summaries, summary_key
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.properties import properties_of
from eva_pipeline.model.row import normal_word
from eva_pipeline.model.split import SplitRule

MAX_CHARACTERS = 2000
QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
SUBQUERY = re.compile(r"\b(select|table|with)\b|\bread_\w+\s*\(|--|/\*", re.IGNORECASE)
# No note is empty text, so that NOT LIKE keeps the episode. It is NULL too.
NOTE_IS_NULL = re.compile(r"\bqc_note(?=\s+IS\s+(NOT\s+)?NULL)", re.IGNORECASE)
NUMBERS = ("episode_index", "seconds", "score", "subtask_confidence")
OF_INSPECTION = ("score", "findings")
COLUMNS: dict[str, Callable[[Episode], object]] = {
    "episode_index": lambda episode: episode.index,
    "task": lambda episode: " / ".join(episode.row.tasks),
    "seconds": lambda episode: round(kept_length(episode) / episode.info.fps, 2),
    "verdict": lambda episode: normal_word(episode.row.fields.get("qc_verdict")),
    "qc_verdict": lambda episode: normal_word(episode.row.fields.get("qc_verdict")),
    "qc_note": lambda episode: episode.row.note,
    "outcome": outcome_of,
    "split": lambda episode: episode.row.split,
    "subtask_confidence": lambda episode: episode.row.subtask_confidence,
    "source_dataset": lambda episode: episode.origin,
}


class Scored(NamedTuple):
    score: int | None
    findings: list[str]
    """Their codes."""


def matching(
    episodes: Sequence[Episode], where: str, rule: SplitRule, inspections: Callable[[], Sequence[Scored]]
) -> list[Episode]:
    """`inspections` has one for each episode, and is asked only if the query needs them."""
    with keeping_ctrl_c():
        import polars as pl  # It is slow to import.

    properties, inspected = [properties_of(episode.row) for episode in episodes], cache(inspections)
    names = [*COLUMNS, *OF_INSPECTION, "subset", *dict.fromkeys(name for own in properties for name in own)]

    def column(name: str) -> list[object]:
        if name in OF_INSPECTION:
            return [own.score if name == "score" else " ".join(own.findings) for own in inspected()]
        if name == "subset":
            return [rule.subset(episode.row).value for episode in episodes]
        if name in COLUMNS:
            return list(map(COLUMNS[name], episodes))
        return [own.get(name) for own in properties]

    def refusal(cause: str) -> SettingsError:
        return SettingsError(
            f"The query {where[:200]!r} {cause}. Write it as in: operator = 'ana' AND score < 80. "
            f"Text goes in single quotes. The names are {', '.join(names)}."
        )

    # A subquery could read any file.
    if len(where) > MAX_CHARACTERS or SUBQUERY.search(QUOTED.sub("", where)):
        raise refusal(f"may have no SELECT or comment, and up to {MAX_CHARACTERS:,} characters")
    try:
        # In brackets, since a stray word at the end would be taken for a name of the result.
        expression = pl.sql_expr("(" + NOTE_IS_NULL.sub("NULLIF(qc_note, '')", where) + ")")
        used = dict.fromkeys(["episode_index", *expression.meta.root_names()])
        if unknown := [name for name in used if name not in names]:
            raise refusal(f"names {unknown[0]!r}, which no episode has")
        # A property that is text in one episode and a number in another becomes text in all.
        table = pl.DataFrame([pl.Series(name, column(name), strict=False) for name in used])
        empty = (name for name in used if table[name].dtype == pl.Null)
        table = table.cast({name: pl.Float64 if name in NUMBERS else pl.String for name in empty})
        chosen = set(table.filter(expression)["episode_index"]) if episodes else set()
    except pl.exceptions.PolarsError as error:
        raise refusal(f"is no condition that can be worked out ({str(error).splitlines()[0]})") from None
    return [episode for episode in episodes if episode.index in chosen]


def filtered(mix: Mix, where: str) -> Mix:
    """Its episodes keep their numbers, so that none moves when a verdict or a property changes."""
    unscored: list[int] = []

    def inspections() -> list[Scored]:
        found = _inspections(mix)
        unscored.extend(
            each.index for each, own in zip(mix.episodes, found, strict=True) if own.score is None
        )
        return found

    try:
        episodes = matching(mix.episodes, where, SplitRule(ExportOptions()), inspections)
    except SettingsError as error:  # It must still open, or its verdicts and exports could not be seen.
        return replace(mix, irregularities=[Finding(Code.INVALID_QUERY, layout.MIX, str(error).rstrip("."))])
    chosen, findings = {episode.index for episode in episodes}, list(mix.irregularities)
    if unscored:
        detail = f"where needs the scores of {wording.name_episodes(unscored)}, which have none"
        advice = "Run eva-pipeline inspect on each source."
        findings.append(Finding(Code.INVALID_METADATA, layout.MIX, detail, advice=advice))
    left = [*mix.filtered_out, *(episode for episode in mix.episodes if episode.index not in chosen)]
    return replace(mix, episodes=episodes, filtered_out=left, irregularities=findings)


def _inspections(mix: Mix) -> list[Scored]:
    """As each source's last inspection left them."""
    found = {}
    for dataset in mix.stored_datasets:
        summaries = read_summaries(dataset.root)
        for episode in with_ids(dataset).episodes if summaries else ():
            with suppress(KeyError):
                summary = summaries[summary_key(episode)]
                codes = [str(issue.get("code")) for issue in episode.row.issues]
                codes += (each["code"] for each in summary["findings"] if each["severity"] != "note")
                found[dataset.root, episode.index] = Scored(summary["score"], list(dict.fromkeys(codes)))
    return [found.get((each.unedited.root, each.source_index), Scored(None, [])) for each in mix.episodes]
