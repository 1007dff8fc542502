"""GR00T's `meta/modality.json`: which values of the state and the action are which part of the robot."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

from eva_pipeline.base.documents import Row, read_json
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.model import roles
from eva_pipeline.model.edits import Edits
from eva_pipeline.model.info import Info
from eva_pipeline.model.source import Source

MODALITY = "meta/modality.json"
DEFAULT_KEYS = {"state": "observation.state", "action": "action"}
SINGLE_ARM = "single_arm"
SIDE = re.compile(r"(?<![a-z])(left|right)(?![a-z])")
LIMBS = {
    "hand": "hand|thumb",
    "leg": "leg|hip|knee|ankle",
    "wheels": "wheel",
    "head": "head|neck",
    "torso": "torso",
}


def describe(info: Info, columns: Mapping[str, tuple[str, Sequence[str]]]) -> Row:
    """`columns` has, for `state` and `action`, the column's name and the part that each value belongs to."""
    described: Row = {}
    for section, (column, parts) in columns.items():
        runs = [(part, len(list(run))) for part, run in groupby(parts)]
        key, start = {} if column == DEFAULT_KEYS[section] else {"original_key": column}, 0
        described[section] = {
            name: {"start": start, "end": (start := start + size)} | key
            for name, (_, size) in zip(roles.distinct(part for part, _ in runs), runs, strict=True)
        }
    return described | {
        "video": {name: {"original_key": key} for key, name in roles.short_names(info.video_keys).items()},
        "annotation": {"human.task_description": {"original_key": "task_index"}},
    }


def gripper_of(arm: str) -> str:
    return "gripper" if arm in ("arm", SINGLE_ARM) else f"{arm.removesuffix('_arm')}_gripper"


def feature_of(section: str, name: str, entry: Row) -> str:
    """The column or camera that an entry speaks of."""
    implied = DEFAULT_KEYS.get(section, f"annotation.{name}" if section == "annotation" else name)
    return str(entry.get("original_key") or implied)


def stated(dataset: Source) -> dict[str, dict[str, Row]] | None:
    """A dataset's own file, unless it has none of GR00T's form."""
    try:
        found = read_json(dataset.root / MODALITY) if MODALITY in dataset.side_files.whole else {}
    except DatasetError:
        return None
    for section in found.values():
        if not isinstance(section, dict) or not all(isinstance(entry, dict) for entry in section.values()):
            return None
    return found or None


def edited_datasets(source: Source) -> list[tuple[Source, Edits]]:
    return [*{each.unedited.root: (source.dataset_of(each), each.edits) for each in source.episodes}.values()]


def for_export(source: Source) -> Row | None:
    """What an export must write. None if the source's own file is true as it is, or nothing can be told."""
    own = [(stated(dataset), edits) for dataset, edits in edited_datasets(source)]
    followed = [_followed(each, edits, source.info) for each, edits in own if each]
    if MODALITY in source.side_files.whole:
        return followed[0] if followed and followed[0] != own[0][0] else None
    if followed and all(_entries(each) == _entries(followed[0]) for each in followed):
        return followed[0]
    return _derived(source.info)


def _followed(modality: dict[str, dict[str, Row]], edits: Edits, info: Info) -> Row:
    """With the entries of renamed features renamed, and those of dropped ones dropped."""
    followed: Row = {section: {} for section in modality}
    for section, entries in modality.items():
        for name, entry in entries.items():
            old = feature_of(section, name, entry)
            if (new := edits.renamed.get(old)) and section == "video" and old.endswith(f".{name}"):
                name = roles.short_names(info.cameras).get(new, name)
            if old not in edits.dropped:
                followed[section][name] = _pointing_at(new, section, entry) if new else entry
    return followed


def _entries(modality: Row) -> dict[tuple[str, str], Row]:
    """Sources may have names of their own for one camera, and still agree."""
    return {
        (section, key if section == "video" else name): entry | {"original_key": key}
        for section, entries in modality.items()
        for name, entry in entries.items()
        for key in [feature_of(section, name, entry)]
    }


def _pointing_at(feature: str, section: str, entry: Row) -> Row:
    bare = {key: value for key, value in entry.items() if key != "original_key"}
    return bare if feature == DEFAULT_KEYS.get(section) else bare | {"original_key": feature}


def _derived(info: Info) -> Row | None:
    columns = {}
    for section, column in (("state", roles.state_column(info)), ("action", roles.action_column(info))):
        names = roles.channel_names(info.features[column]) if column else None
        if not column or not names or info.features[column].get("shape") != [len(names)]:
            return None
        columns[section] = column, _parts(names)
    gives_groups = any(part != SINGLE_ARM for _, parts in columns.values() for part in parts)
    return describe(info, columns) if gives_groups else None


def _parts(joints: list[str]) -> list[str]:
    """`left.j0` and `left_elbow` are of `left_arm`, `head.pan` of `head`, and `elbow.pos` of the one arm."""
    prefixes = Counter(joint.partition(".")[0] for joint in joints)
    parts = [_part(joint, is_prefixed=prefixes[joint.partition(".")[0]] > 1) for joint in joints]
    is_gripper = [
        "grip" in joint.lower() and "grip" not in part for joint, part in zip(joints, parts, strict=True)
    ]
    arms = {part for part, grips in zip(parts, is_gripper, strict=True) if not grips}
    # On a robot with one arm, `gripper_left` is a finger.
    return [
        gripper_of(SINGLE_ARM if part not in arms and SINGLE_ARM in arms else part) if grips else part
        for part, grips in zip(parts, is_gripper, strict=True)
    ]


def _part(joint: str, *, is_prefixed: bool) -> str:
    prefix, side = joint.partition(".")[0], SIDE.search(joint.lower())
    if is_prefixed and not SIDE.fullmatch(prefix):
        return prefix
    limb = next((name for name, words in LIMBS.items() if re.search(words, joint.lower())), "arm")
    if side and limb in ("arm", "hand", "leg"):
        return f"{side[0]}_{limb}"
    return SINGLE_ARM if limb == "arm" else limb
