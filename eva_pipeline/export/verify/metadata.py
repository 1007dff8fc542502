"""Holds a written dataset's `info.json`, tasks and side files against its source."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from eva_pipeline.base.documents import Row
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.export.verify.expectation import Original, moves_of
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.media.encoding import video_info
from eva_pipeline.model import depth, forms
from eva_pipeline.model.format import STORED_AS, Fidelity
from eva_pipeline.model.info import TOTALS
from eva_pipeline.model.labels import scalar_feature
from eva_pipeline.model.meanings.unknown import outdated_columns, outdated_fields
from eva_pipeline.model.roles import channel_names
from eva_pipeline.model.row import TRAIN
from eva_pipeline.model.source import Source

# These are held to the files, with the totals and the layout.
OF_THE_FORMAT = (
    "codebase_version",
    "dataset_format",
    "data_path",
    "video_path",
    "embedded_images",
    "data_files_size_in_mb",
    "video_files_size_in_mb",
)
RETIMED = ("timestamp", "capture_time", "measured_timestamp")


def info_faults(
    written: Source, source: Source, originals: Sequence[Original], fidelity: Fidelity, rules: Expectations
) -> Iterator[str]:
    stated = written.info.fields | {"fps": written.info.fps}
    expected = source.info.fields | {"fps": source.info.fps, "chunks_size": source.info.chunks_size}
    expected = {
        name: value for name, value in expected.items() if name in stated or name not in rules.left_behind
    }
    if rules.carries_meaning:
        moves = moves_of(source, originals)
        outdated = outdated_fields(stated, written.info, moves, of_dataset=True)
        outdated += outdated_columns(written.info, moves)
        yield from (f"{name} may be about frames or episodes that have moved" for name in outdated)
    if fidelity.places:
        expected[STORED_AS] = fidelity.places
    for name in sorted((stated.keys() | expected.keys()) - {*OF_THE_FORMAT, *TOTALS, "features"}):
        if name not in stated or name not in expected or not _same(stated[name], expected[name]):
            yield f"{name} is not the source's"
    features = source.info.features
    for name in sorted(features.keys() | written.info.features.keys()):
        feature = written.info.features.get(name)
        if name in rules.added_columns or (feature is None and name in rules.left_behind):
            continue
        if name in rules.label_columns and name not in features:
            is_true = feature == scalar_feature(rules.label_columns[name])
        elif rules.is_retimed and name in RETIMED and feature and feature != features.get(name):
            is_true = feature["dtype"].startswith("float") and feature == scalar_feature(feature["dtype"])
        else:
            is_true = name in features and _same(feature, _feature(name, features[name], written, originals))
        if not is_true:
            yield f"the feature {name} is not the source's"
    # A mix's features are worked out from its sources', so they are held against those too.
    for original in {id(each.episode.info): each for each in originals if each.dataset is not None}.values():
        stored = original.episode.info
        if abs(stored.fps / original.edits.step - written.info.fps) > 1e-6:
            yield f"fps does not fit {original.dataset}"
        for name in stored.features.keys() - {*stored.cameras, *original.edits.dropped}:
            feature = written.info.features.get(original.name_of(name), {})
            if feature.get("shape") != [1] and channel_names(feature) != channel_names(stored.features[name]):
                yield f"the names of {name} are not those of {original.dataset}"


def split_faults(written: Source, splits: Sequence[str]) -> Iterator[str]:
    """`splits` has each episode's."""
    expected, start = {TRAIN: "0:0"}, 0
    for name, own in groupby(splits):
        if expected.get(name, "0:0") != "0:0":
            yield f"the episodes of {name} are not together"
        end = start + len(list(own))
        expected[name], start = f"{start}:{end}", end
    if written.info.fields.get("splits") != expected:
        yield f"splits is {written.info.fields.get('splits')}, but the episodes give {expected}"


def task_faults(written: Source, source: Source, originals: Sequence[Original]) -> Iterator[str]:
    """What each frame's task says is held with its values. This finds a task that no frame has."""
    edited = (each.edits for each in originals)
    given = (own.renamed_tasks.get(own.task, own.task) for own in edited if own.task)
    known = {*source.tasks.values(), *given}
    yield from (
        f"the task {text!r} is not the source's" for text in written.tasks.values() if text not in known
    )


def _feature(name: str, feature: Row, written: Source, originals: Sequence[Original]) -> Row:
    """A feature as this format must declare it."""
    if feature["dtype"] not in ("video", "image"):
        return feature
    if names := forms.axis_names(feature):
        feature = feature | {"names": names}
    if feature["dtype"] == "video" and written.info.fields.get("embedded_images"):
        kept = {key: value for key, value in feature.items() if key not in ("info", "video_info")}
        return kept | {"dtype": "image", "decoded_from": "video"}
    if depth.holds_millimetres(name, feature) and (quantizer := written.info.quantizers.get(name)):
        feature = depth.with_quantizer(feature, quantizer)  # The pictures show whether it serves.
    tracks = [episode.videos[name] for episode in written.episodes if name in episode.videos]
    if tracks and not any(each.edits.stored_name(name) in each.packet_digests for each in originals):
        measured = video_info(tracks[0].video.path, written.info.fps)
        info = depth.encoded_info(feature.get("info") or {}, measured)
        # Earlier releases always stated this.
        has_flag = depth.OLD_DEPTH_FLAG in depth.camera_info(written.info.features.get(name, {}))
        return feature | {"info": measured | info if has_flag else info}
    return feature


def _same(first: object, second: object) -> bool:
    """As JSON, where NaN equals NaN and true is not 1."""
    return value_sha256(first) == value_sha256(second)
