"""Holds a written `modality.json` against what its source states, or else against the features beside it."""

from collections.abc import Iterator

from eva_pipeline.base.documents import Row, read_json
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.model import modality
from eva_pipeline.model.edits import NO_EDITS, Edits
from eva_pipeline.model.info import Info
from eva_pipeline.model.modality import MODALITY, feature_of
from eva_pipeline.model.source import Source


def modality_faults(written: Source, source: Source) -> Iterator[str]:
    if MODALITY in source.side_files.whole and not modality.stated(source):
        return  # It is not of GR00T's form, and is copied like any side file.
    if not (written.root / MODALITY).is_file():
        if modality.for_export(source):
            yield "the file is missing"
        return
    found = read_json(written.root / MODALITY)
    promised = {
        _meaning(stated, edits)
        for dataset, edits in modality.edited_datasets(source) or [(source, NO_EDITS)]
        if (stated := modality.stated(dataset))
    }
    if len(promised) != 1:
        yield from _derived_faults(found, written.info)
    elif _meaning(found, NO_EDITS) not in promised:
        yield "it is not the source's, under this dataset's names"


def _meaning(stated: Row, edits: Edits) -> str:
    """What it says once the edits are made. A camera's name in it follows the camera's own."""
    entries = [
        [
            section,
            "" if section == "video" else name,
            edits.renamed.get(key, key),
            entry | {"original_key": ""},
        ]
        for section, own in stated.items()
        for name, entry in own.items()
        if (key := feature_of(section, name, entry)) not in edits.dropped
    ]
    return value_sha256(sorted(map(value_sha256, entries)))


def _derived_faults(found: Row, info: Info) -> Iterator[str]:
    for section in modality.DEFAULT_KEYS:
        entries = found.get(section, {})
        keys = {feature_of(section, name, entry) for name, entry in entries.items()}
        covered = [value for entry in entries.values() for value in range(entry["start"], entry["end"])]
        shapes = [info.features.get(key, {}).get("shape") for key in keys]
        if shapes != [[len(covered)]] or covered != list(range(len(covered))):
            yield f"its {section} does not have each value of one column once"
    cameras = [feature_of("video", name, entry) for name, entry in found.get("video", {}).items()]
    if cameras != info.video_keys:
        yield "its videos are not the dataset's"
