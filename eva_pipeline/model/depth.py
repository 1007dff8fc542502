"""What `info.json` says of a depth camera."""

from eva_pipeline.base.documents import Row
from eva_pipeline.media.depth import KEYS, Quantizer
from eva_pipeline.model.forms import declared_shape

OLD_DEPTH_FLAG, DEPTH_UNIT = "video.is_depth_map", "depth_unit"


def is_depth(name: str, feature: Row) -> bool:
    info, shape = camera_info(feature), declared_shape(feature) or ()
    has_one_channel = len(shape) == 2 or 1 in shape
    return bool(info.get("is_depth_map") or info.get(OLD_DEPTH_FLAG)) or (has_one_channel and "depth" in name)


def camera_info(feature: Row) -> Row:
    info: Row = (feature.get("video_info") or {}) | (feature.get("info") or {})
    return info


def quantizer_of(name: str, feature: Row) -> Quantizer | None:
    """None unless it is a depth video that holds codes."""
    return (
        Quantizer.of(camera_info(feature))
        if feature["dtype"] == "video" and is_depth(name, feature)
        else None
    )


def holds_millimetres(name: str, feature: Row) -> bool:
    """Whether it is a depth video without codes. Some sources flag a colour picture of depth as depth."""
    is_grey = str(camera_info(feature).get("video.pix_fmt", "gray16")).startswith(("gray10", "gray16"))
    return (
        feature["dtype"] == "video"
        and is_depth(name, feature)
        and is_grey
        and not quantizer_of(name, feature)
    )


def with_quantizer(feature: Row, quantizer: Quantizer) -> Row:
    stated = {"is_depth_map": True, DEPTH_UNIT: "mm"} | (feature.get("info") or {})
    return feature | {"info": stated | quantizer.to_info()}


def encoded_info(stated: Row, measured: Row) -> Row:
    """The `info` of a camera that was encoded again. It keeps what LeRobot finds distances with."""
    kept = {key: value for key, value in stated.items() if "depth" in key or key in KEYS}
    if "is_depth_map" in kept and OLD_DEPTH_FLAG not in kept:  # LeRobot merges only features that are equal.
        measured = {key: value for key, value in measured.items() if key != OLD_DEPTH_FLAG}
    return measured | kept
