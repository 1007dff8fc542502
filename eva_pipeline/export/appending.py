"""What `import --append` asks of a dataset that exists: which episodes it has, and whether others fit it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from eva_pipeline.base import wording
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.editing import edited, kept_length
from eva_pipeline.catalog.keys import keys_of, read_key, read_thorough_key
from eva_pipeline.catalog.matching import Found, Matcher, find_ids, with_ids
from eva_pipeline.catalog.mix_units import unit_differences
from eva_pipeline.catalog.snapshot import locked_snapshot
from eva_pipeline.curation.carrying import Carried, carry
from eva_pipeline.formats.foreign.recording import Recording
from eva_pipeline.model import forms
from eva_pipeline.model.depth import DEPTH_UNIT, camera_info
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.info import Info
from eva_pipeline.model.key import EpisodeKey, Match, match_keys
from eva_pipeline.model.plan import PlannedDataset
from eva_pipeline.model.roles import channel_names
from eva_pipeline.model.row import CONTENT_SHA256
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source
from eva_pipeline.model.source_map import IMPORT_MAP

Cuts = tuple[tuple[int, int | None] | None, tuple[tuple[int, int], ...]]
"""A trim and pauses."""
Known = dict[int, dict[int, bool]]
"""For each take that the dataset has: its ranges' indices there, and whether each has the same frames."""


def new_recordings(recordings: Sequence[Recording], raw: Source | None) -> list[Recording]:
    """Each content once, and none that was imported before. It spares opening those to take their keys."""
    known, found = {row.fields.get(CONTENT_SHA256) for row in raw.rows} if raw else set(), []
    for recording in recordings:
        if recording.fault or recording.sha256 not in known:
            known.add(recording.sha256)
            found.append(recording)
    return found


def known_takes(scans: Sequence[Scan], raw: Source, workers: Workers) -> Known:
    """A take that the dataset only may have is added."""
    matcher, ours = Matcher.of(raw), {episode.index: episode.unedited for episode in raw.episodes}
    lengths = {key.length for key in keys_of(raw, raw.episodes)}
    possible = [each for each in _possible_forms(scans, raw) if kept_length(each) in lengths]
    pairs = [
        (episode, key, ours[index], raw.keys[index])
        for episode, key in zip(possible, workers.map("Comparing signals", read_key, possible), strict=True)
        for index in matcher.with_same_motion(key)
    ]
    found: dict[int, dict[object, int]] = defaultdict(dict)
    answers = workers.map("Comparing pictures", _is_same_take, pairs)
    for (episode, _, known, _), is_same in zip(pairs, answers, strict=True):
        # Of identical episodes, the one under the same number is the likeliest.
        if is_same and (_cuts(episode) not in found[episode.index] or known.index == episode.index):
            found[episode.index][_cuts(episode)] = known.index
    exact = {found.get(scan.episode.index, {}).get(_cuts(scan.episode)) for scan in scans}
    return {index: {there: there in exact for there in sorted(own.values())} for index, own in found.items()}


def carry_verdicts(source: Source, known: Known, raw: Source) -> Carried:
    """What the source has decided since about the episodes that it gave, but for their edits."""
    decided = [
        (source.decided(each), index) for each in source.episodes for index in known.get(each.index, {})
    ]
    if not any(theirs.events for theirs, _ in decided):
        return Carried()
    with locked_snapshot(raw.root, changing=True, known=raw) as now:
        ids = {episode.index: episode.row.id for episode in with_ids(raw).episodes}
        placed = find_ids(with_ids(now), ids.values())
        matches = [
            (theirs, Found(placed[ids[index]].index)) for theirs, index in decided if ids[index] in placed
        ]
        inexact = (ids[index] for own in known.values() for index, is_exact in own.items() if not is_exact)
        other_frames = {placed[id].index for id in inexact if id in placed}
        return carry(now, matches, with_edits=False, other_frames=other_frames)


def _is_same_take(pair: tuple[Episode, EpisodeKey, Episode, EpisodeKey]) -> bool:
    """Dropping a new take would lose it, so this looks at more pictures than a key has."""
    new, new_key, known, known_key = pair
    # Pictures that are only alike, under another task, are those of a replay.
    own_tasks = (new.row.stated_tasks, new.row.tasks, *([text] for text in new.row.tasks))
    if known.row.stated_tasks not in own_tasks and set(new_key.cameras) != set(known_key.cameras):
        return False
    return match_keys(read_thorough_key(new), read_thorough_key(known)) is Match.SAME


def _cuts(episode: Episode) -> Cuts:
    return episode.edits.trim, episode.edits.pauses


def _possible_forms(scans: Sequence[Scan], raw: Source) -> Iterator[Episode]:
    """Each episode as it is, uncut, and with the cuts that it may have had when it was imported."""
    imported: dict[str, list[Cuts]] = defaultdict(list)
    for row in raw.rows:
        match row.fields.get("original_frames"), row.fields.get("original_pauses") or []:
            case [int(start), int(end)], list(stated):
                cuts = (start, end), tuple(map(tuple, stated))
                imported[str(row.fields.get("original_episode_index", row.index))].append(cuts)
    for scan in scans:
        episode = scan.episode
        yield episode
        for trim, pauses in {(None, ()), *imported[str(episode.source_index)]} - {_cuts(episode)}:
            if trim is None or 0 <= trim[0] < (trim[1] or 0) <= scan.stored_length:
                yield edited(episode, trim=trim, pauses=pauses)


def require_fit(new: PlannedDataset, raw: Source) -> None:
    if differences := list(_differences(new.info, raw.info)):
        raise DatasetError(
            f"The new episodes do not fit {raw.root}:\n{wording.listing(differences)}\nNothing was added. "
            "Give the map and the options that it was imported with, or import into a new dataset."
        )
    sources = {raw.name: list(raw.episodes), "the new episodes": [each.source for each in new.episodes]}
    if difference := next(unit_differences(sources, raw.info, {}), None):
        raise DatasetError(
            f"Nothing was added to {raw.root}. Import into a new dataset, and merge the two. "
            f"The lines below are for that mix, since {difference}"
        )


def _differences(new: Info, old: Info) -> Iterator[str]:
    if new.fps != old.fps:
        yield f"they have {new.fps} fps, and it has {old.fps}"
    for name in dict.fromkeys([*old.features, *new.features]):
        ours, theirs = (_described(info, name) for info in (new, old))
        if ours != theirs:
            yield f"their {name} is {ours}, and its is {theirs}"
    new_map, old_map = (
        own if isinstance(own := info.fields.get(IMPORT_MAP), dict) else {} for info in (new, old)
    )
    # A topic may have been renamed since, but it does not become another camera, or the action.
    fed = {stream: name for name, streams in old_map.items() for stream in streams}
    for name, streams in new_map.items():
        for stream in (stream for stream in streams if stream in fed and stream not in old_map.get(name, [])):
            yield f"their {name} is from {stream}, which is its {fed[stream]}"


def _described(info: Info, name: str) -> str:
    if (feature := info.features.get(name)) is None:
        return "missing"
    shape = list(forms.declared_shape(feature) or ())
    if name in info.cameras:
        size = shape[1:] if forms.has_channels_first(feature) else shape[:2]
        quantizer = info.quantizers.get(name)
        unit = " in metres" if camera_info(feature).get(DEPTH_UNIT) == "m" else ""
        return f"{feature['dtype']} {size}{unit} {quantizer.to_info() if quantizer else ''}".strip()
    names = channel_names(feature) if shape != [1] else None
    return f"{forms.declared_dtype(feature)} {shape} {', '.join(names or [])}".strip()
