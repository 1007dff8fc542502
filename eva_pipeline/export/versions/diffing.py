"""What a model would see in one version and not in another, and who decided so."""

from collections.abc import Iterator

from eva_pipeline.base.documents import Row
from eva_pipeline.catalog.decisions.frames import ranges_text
from eva_pipeline.catalog.editing import kept_length
from eva_pipeline.catalog.keys import keys_of, keys_with_previews
from eva_pipeline.catalog.matching import Finder
from eva_pipeline.catalog.versions.version import Version, VersionEpisode, dataset_state, episode_state
from eva_pipeline.export.versions.recording import complete_log
from eva_pipeline.export.versions.tags import resolve
from eva_pipeline.model.decisions import EDIT_FIELDS, NOTE, OUTCOME_ENDS, PAUSES, QUALITY, TRIM, VERDICT
from eva_pipeline.model.key import EpisodeKey
from eva_pipeline.model.options import ExportOptions, ExportRequest
from eva_pipeline.model.properties import as_text
from eva_pipeline.model.row import (
    CONFIDENCE,
    OUTCOME,
    PROPERTY,
    SUBTASKS,
    SUCCESS,
    EpisodeRow,
    Subset,
    normal_word,
)
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule, reasons, subset_of

NOW = "now"
CONTENT = "content"


def diff_versions(source: Source, old: str, new: str | None, settings: ExportOptions) -> Row:
    """Each is a tag or an id. No `new` means the present, under the latest export's options."""
    log = complete_log(source)
    before = log.get(resolve(log, old))
    if new is not None:
        return _diff(source, before, log.get(resolve(log, new)))
    latest = log.get(log.lines[-1]["version"]).options
    return _diff(source, before, _version_now(source, ExportRequest().options(settings, latest)))


def _version_now(source: Source, options: ExportOptions) -> Version:
    """What an export would hold, going by the metadata."""
    rule, episodes = SplitRule(options), []
    for each, key in zip(source.episodes, keys_of(source, source.episodes), strict=True):
        row = rule.planned_row(each.row)
        state = episode_state(key, row, each.edits, rule.subset(row), kept_length(each), each.origin)
        episodes.append(VersionEpisode(each.index, each.source_index, state))
    return Version(NOW, dataset_state(source, options), episodes)


def _diff(source: Source, old: Version, new: Version) -> Row:
    """Of the accepted episodes. Each has its number in `new`, or if that lacks it, in `old`."""
    found: dict[str, list[Row]] = {"added": [], "removed": [], "changed": []}
    finder, episodes = Finder.of(source), {episode.index: episode for episode in source.episodes}
    since, until = sorted(version.state["log_position"] for version in (old, new))
    for before, after, is_same in _pairs(source, old, new):
        was, is_now = (each is not None and each.subset is Subset.ACCEPTED for each in (before, after))
        changes = _changes(before, after, is_same=is_same) if before and after else {}
        if (not was and not is_now) or (was and is_now and not changes):
            continue
        version, episode = (new, after) if after else (old, before)
        assert episode is not None
        today = finder.find(version.ref(episode)).same
        events = [] if today is None else source.decided(episodes[today]).events
        names = changes.keys() if before and after else {VERDICT, *EDIT_FIELDS}
        people = (each.by for each in events if since < each.at <= until and each.fields.keys() & names)
        origin = {"source_dataset": episode.state["source"], "source_episode_index": episode.source_index}
        found["changed" if was and is_now else "added" if is_now else "removed"].append(
            {"episode_index": episode.episode_index}
            | (origin if episode.state["source"] else {})
            | {
                "why": _why(before, after, changes, has_query=bool((new.state["mix"] or {}).get("where"))),
                "changes": changes,
                "by": list(dict.fromkeys(filter(None, people))),
            }
        )
    ordered = {kind: sorted(own, key=lambda each: each["episode_index"]) for kind, own in found.items()}
    return {"old": old.id, "new": new.id, **ordered, "settings": _differences(_settings(old), _settings(new))}


def _pairs(
    source: Source, old: Version, new: Version
) -> Iterator[tuple[VersionEpisode | None, VersionEpisode | None, bool]]:
    """Each take as it is in the two, and whether its content is surely the same."""

    def with_previews(position: int) -> EpisodeKey:
        return keys_with_previews(source, [source.episodes[position]])[0]

    finder = Finder(dict(enumerate(map(new.ref, new.episodes))), with_previews if new.id == NOW else None)
    free = dict(enumerate(new.episodes))
    matches = [(episode, finder.find(old.ref(episode))) for episode in old.episodes]
    for episode, found in sorted(matches, key=lambda match: match[1].same is None):
        after = next((free.pop(position) for position in found.candidates if position in free), None)
        is_twin = after is not None and after.key.without_previews() == episode.key.without_previews()
        yield episode, after, found.same is not None or is_twin
    yield from ((None, episode, False) for episode in free.values())


def _changes(before: VersionEpisode, after: VersionEpisode, *, is_same: bool) -> dict[str, list[object]]:
    changes = _differences(_values(before), _values(after))
    return changes if is_same else changes | {CONTENT: [before.key.digest, after.key.digest]}


def _differences(old: Row, new: Row) -> dict[str, list[object]]:
    """Each with its old and its new value."""
    return {name: [old.get(name), new.get(name)] for name in old | new if old.get(name) != new.get(name)}


def _values(episode: VersionEpisode) -> Row:
    state, decided = episode.state, episode.decided
    outcome, ends = decided.get(OUTCOME), ", ".join(map(str, decided.get(OUTCOME_ENDS, ())))
    return {
        VERDICT: normal_word(state["row"].get(VERDICT)),
        NOTE: state["row"].get(NOTE) or None,
        QUALITY: "red" if normal_word(state["row"].get(QUALITY)) == "red" else None,
        "trim": ranges_text(decided.get(TRIM, [])) or None,
        PAUSES: ranges_text(decided.get(PAUSES, [])) or None,
        "task": " / ".join(dict.fromkeys(state["tasks"])),
        "split": state["split"],
        OUTCOME: f"{outcome} by frame {ends}" if outcome == SUCCESS and ends else outcome,
        SUBTASKS: "; ".join(f"{start}={text}" for start, text in decided.get(SUBTASKS, [])) or None,
        CONFIDENCE: decided.get(CONFIDENCE),
    } | {name: "removed" if own == "" else own for name, own in decided.items() if name.startswith(PROPERTY)}


def _why(
    before: VersionEpisode | None,
    after: VersionEpisode | None,
    changes: dict[str, list[object]],
    *,
    has_query: bool,
) -> str:
    if before is None or after is None:
        if has_query:
            return "new to the mix's query" if after else "no longer in the mix's query, or broken"
        return "a new take" if after else "no longer in the dataset, or left out as broken"
    if before.subset is not after.subset:
        row = EpisodeRow(after.episode_index, after.state["row"], edit=after.decided)
        is_held_back = after.subset is Subset.REJECTED and subset_of(row) is Subset.ACCEPTED
        if row.is_failure and row.verdict is None:
            return "the task was not done" if after.subset is Subset.REJECTED else "failures are kept"
        return "not reviewed" if is_held_back else ", ".join(reasons(row))
    return ", ".join(
        "its data was rewritten"
        if name == CONTENT
        else f"{name.removeprefix('qc_').removeprefix(PROPERTY)} "
        + " → ".join(as_text(value) or "none" for value in values)
        for name, values in changes.items()
    )


def _settings(version: Version) -> Row:
    """What holds for all episodes alike."""
    info, options, mix = version.state["info"], version.options, version.state["mix"] or {}
    return (
        {"fps": info["fps"], "features": sorted(info["features"])}
        | {name: getattr(options, name) for name in ("retime", "repair", "require_review", "keep_failures")}
        | {f"mix.{name}": value for name, value in mix.items()}
    )
