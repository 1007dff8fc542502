"""What a mix makes of each source's features, and where the sources then still differ."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import SettingsError
from eva_pipeline.catalog.mix_units import channel_and_column_names
from eva_pipeline.media.depth import FULL_RANGE, Quantizer
from eva_pipeline.model import depth, forms, layout
from eva_pipeline.model.edits import Conversion, Edits
from eva_pipeline.model.info import FIELD_KINDS, NUMBERING, TOTALS, Info
from eva_pipeline.model.roles import channel_names
from eva_pipeline.model.source import Source
from eva_pipeline.settings.mix import MixDefinition

CAMERA_DTYPES = ("video", "image")
OF_ONE_LAYOUT = (
    "data_path",
    "video_path",
    "dataset_format",
    "data_files_size_in_mb",
    "video_files_size_in_mb",
)


def require_known_names(mix: MixDefinition, members: dict[str, Source]) -> None:
    stored = list(dict.fromkeys(name for member in members.values() for name in member.info.features))
    features = [name for name in stored if name not in NUMBERING]
    tasks = [*(text for member in members.values() for text in member.tasks.values())]
    tasks += (text for member in members.values() for row in member.rows for text in row.tasks)
    channels = [name for member in members.values() for name in channel_and_column_names(member.info)]
    for key, given, valid in (
        ("rename", mix.rename, features),
        ("drop", mix.drop, [*features, *mix.rename.values()]),
        ("tasks", mix.tasks, tasks),
        ("alike", mix.alike, [*mix.rename.values(), *channels]),
        ("convert", [each.source for each in mix.convert], [*members, *mix.sources]),
    ):
        if unknown := [name for name in given if name not in valid]:
            choices = wording.listing(map(repr, dict.fromkeys(valid)))
            raise SettingsError(f"{key} names {unknown[0]!r}, which is none of:\n{choices}")
    for name in mix.rename.values():
        if "/" in name or name.startswith(".") or layout.CONTROL_CHARACTER.search(name):
            raise SettingsError(f"rename gives the name {name!r}, which cannot be a folder's.")


def mixed_edits(mix: MixDefinition, info: Info, earlier: Edits, conversions: list[Conversion]) -> Edits:
    """The edits of a source's episode with the mix's added. `info` is that source's."""
    dropped, renamed, sizes = list(earlier.dropped), dict(earlier.renamed), dict(earlier.sizes)
    for name, feature in info.features.items():
        stored = earlier.stored_name(name)
        if _is_dropped(mix, name):
            dropped.append(stored)
            sizes.pop(stored, None)
            continue
        if name in mix.rename:
            renamed[stored] = mix.rename[name]
        if size := _new_size(mix, name, feature):
            sizes[stored] = size
    step = earlier.step * _step(mix, info)
    tasks = mix.tasks | {old: mix.tasks.get(new, new) for old, new in earlier.renamed_tasks.items()}
    converted = (replace(each, column=earlier.stored_name(each.column)) for each in conversions)
    return replace(
        earlier,
        conversions=(*earlier.conversions, *converted),
        dropped=tuple(dropped),
        renamed=renamed,
        renamed_tasks=tasks,
        sizes=sizes,
        step=step,
        encoding=earlier.encoding if (sizes, step) == (earlier.sizes, earlier.step) else mix.video.encoding,
    )


def mixed_info(mix: MixDefinition, members: dict[str, Source]) -> Info:
    """What all sources say alike, once they are renamed, resized and so on."""
    infos = {name: _as_mixed(mix, name, member.info) for name, member in members.items()}
    if differences := list(_differences(mix, infos)):
        lines = [f"  {line}" for difference in differences for line in difference]
        raise SettingsError("\n".join(["The sources differ:", *lines]))
    first = next(iter(infos.values()))
    features = {}
    for name, feature in first.features.items():
        stated = _common([info.features[name].get("info") or {} for info in infos.values()])
        features[name] = feature | {"info": stated} if "info" in feature else feature
        own = [info.quantizers.get(name) for info in infos.values()]
        if any(own) and (len(set(own)) > 1 or depth.DEPTH_UNIT not in stated):
            covering = Quantizer.covering([quantizer or FULL_RANGE for quantizer in own])
            features[name] = depth.with_quantizer(features[name], covering)
    common = _common([info.fields for info in infos.values()])
    fields = {name: value for name, value in common.items() if name not in (*TOTALS, *OF_ONE_LAYOUT)}
    robots = set(filter(None, map(robot_type, infos.values())))
    if mix.robot_type or len(robots) == 1:
        fields["robot_type"] = mix.robot_type or robots.pop()
    kinds = {
        mix.rename.get(name, name): kind for info in infos.values() for name, kind in info.field_kinds.items()
    }
    if kinds := kinds | mix.to_json().get(FIELD_KINDS, {}):
        fields[FIELD_KINDS] = kinds
    return Info(
        {"robot_type": None} | fields | {"codebase_version": "v2.1", "fps": first.fps, "features": features}
    )


def robot_type(info: Info) -> str | None:
    """None where the dataset does not know it either."""
    stated = str(info.fields.get("robot_type") or "")
    return None if stated.lower() in ("", "unknown") else stated


def _as_mixed(mix: MixDefinition, member: str, info: Info) -> Info:
    features, step = {}, _step(mix, info)
    for name, feature in info.features.items():
        if _is_dropped(mix, name):
            continue
        new_name, stated = mix.rename.get(name, name), dict(feature.get("info") or {})
        if new_name in features:
            raise SettingsError(f"rename gives {member} two features named {new_name}. Drop one.")
        if size := _new_size(mix, name, feature):
            feature = feature | {"shape": [*size, 3], "names": forms.CHANNELS_LAST}
            stated |= {"video.height": size[0], "video.width": size[1]}
        if step > 1:
            stated["video.fps"] = mix.fps
        features[new_name] = feature | {"info": stated} if feature.get("info") else feature
    return Info(info.fields | {"fps": mix.fps if step > 1 else info.fps, "features": features})


def _differences(mix: MixDefinition, infos: dict[str, Info]) -> Iterator[list[str]]:
    """For each: what differs, what each source has, and the line of `mix.toml` that would settle it."""

    def table(subject: str, values: list[str], remedy: str) -> list[str]:
        width = max(map(len, infos))
        rows = (f"  {member:<{width}}  {value}" for member, value in zip(infos, values, strict=True))
        return [subject, *rows, f"  To settle it: {remedy}"]

    rates = [info.fps for info in infos.values()]
    if len(set(rates)) > 1:
        divisors = (n for n in range(int(min(rates)), 0, -1) if all(rate % n == 0 for rate in rates))
        remedy = next((f"fps = {n}" for n in divisors), "leave a source out")
        yield table("fps", [f"{rate:g}" for rate in rates], remedy)
    for name in dict.fromkeys(name for info in infos.values() for name in info.features):
        own = [info.features.get(name) for info in infos.values()]
        described = [_described(feature) for feature in own]
        if len(set(described)) > 1:
            yield table(name, described, _remedy(mix, name, own, list(infos.values())))


def _remedy(mix: MixDefinition, name: str, own: list[Row | None], infos: list[Info]) -> str:
    present = [feature for feature in own if feature]
    [drop] = wording.as_toml({"drop": [*mix.drop, name]})
    if name in NUMBERING:
        return "make the sources alike with eva-pipeline import"
    if len(present) < len(own):
        has, lacks = (infos[[bool(feature) for feature in own].index(state)] for state in (True, False))
        if (other := _closest_match(name, has, lacks)) and _closest_match(other, lacks, has) == name:
            [rename] = wording.as_toml({other: name})
            return f"{rename} under [rename] if they are the same thing, or {drop}"
    elif len({feature["dtype"] for feature in present}) == 1 and _is_colour(name, present[0]):
        height, width = min(map(_size, present))
        return f'size = "{width}x{height}"'
    return drop


def _closest_match(name: str, has: Info, lacks: Info) -> str | None:
    """Of the features that only `lacks` has, the one of that kind whose name is the most alike."""

    def kind(feature: Row) -> object:
        return feature["dtype"], None if feature["dtype"] in CAMERA_DTYPES else feature.get("shape")

    others = [
        key
        for key, own in lacks.features.items()
        if key not in has.features and kind(own) == kind(has.features[name])
    ]
    return next(iter(get_close_matches(name, others, 1, 0)), None)


def _described(feature: Row | None) -> str:
    if feature is None:
        return "missing"
    if feature["dtype"] in CAMERA_DTYPES:
        height, width = _size(feature)
        # A video's depth is read in millimetres, and a picture's as it is stored.
        unit = depth.camera_info(feature).get(depth.DEPTH_UNIT) if feature["dtype"] == "image" else None
        return f"{feature['dtype']} {width}x{height}{' in metres' if unit == 'm' else ''}"
    names = channel_names(feature) if feature.get("shape") != [1] else None
    return f"{forms.declared_dtype(feature)} {feature.get('shape')} {', '.join(names or [])}".strip()


def _step(mix: MixDefinition, info: Info) -> int:
    ratio = info.fps / (mix.fps or info.fps)
    if ratio < 1 or abs(ratio - round(ratio)) > 1e-6:
        valid = ", ".join(f"{info.fps / step:g}" for step in (1, 2, 3, 5, 6))
        raise SettingsError(f"fps = {mix.fps:g} does not divide a source's {info.fps:g}, as {valid} do.")
    return round(ratio)


def _is_dropped(mix: MixDefinition, name: str) -> bool:
    return name in mix.drop or mix.rename.get(name) in mix.drop


def _new_size(mix: MixDefinition, name: str, feature: Row) -> tuple[int, int] | None:
    size = mix.height_and_width
    return size if size and _is_colour(name, feature) and _size(feature) != size else None


def _is_colour(name: str, feature: Row) -> bool:
    return feature["dtype"] in CAMERA_DTYPES and not depth.is_depth(name, feature)


def _size(camera: Row) -> tuple[int, int]:
    shape = [size or 0 for size in forms.declared_shape(camera) or (0, 0)]
    height, width, *_ = shape[1:] if forms.has_channels_first(camera) else [*shape, 0]
    return height, width


def _common(rows: list[Row]) -> Row:
    return {
        name: value
        for name, value in rows[0].items()
        if all(name in row and row[name] == value for row in rows)
    }
