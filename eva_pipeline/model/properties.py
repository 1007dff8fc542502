"""An episode's properties: any named text, number or truth value that is not one of our own fields."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import SettingsError
from eva_pipeline.model.row import EpisodeRow, changed

Value = str | int | float | bool
MAX_NAME, MAX_TEXT = 64, 10_000
NAME = re.compile(r"[^\W\d][\w .-]*")
RESERVED = (
    *("episode_index", "index", "length", "seconds", "fps", "task", "tasks", "task_index", "trim", "pauses"),
    *("score", "findings", "verdict", "note", "quality", "quality_issues", "split", "subset", "is_doubtful"),
    *("outcome", "success", "failure_kept", "review_required", "subtasks", "sub_tasks", "action_config"),
    *("intervention_ranges", "properties", "as_listed", "take_id", "video_keys", "file_stem"),
    *("global_index_start", "dataset_from_index", "dataset_to_index", "data_chunk_index", "data_file_index"),
)
RESERVED_PREFIXES = (
    "qc_",
    "source_",
    "original_",
    "alignment_",
    "subtask_",
    "dense_subtask_",
    "sparse_subtask_",
)
NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d{1,2})?")


def properties_of(row: EpisodeRow) -> Row:
    """What its source's row states, and over that what has been set."""
    stated = {
        name: value for name, value in row.fields.items() if is_property(name) and isinstance(value, Value)
    }
    return changed(stated, row.decided_properties) if row.edit else stated


@lru_cache(4096)
def is_property(name: str) -> bool:
    is_ours = name.lower() in RESERVED or name.lower().startswith(RESERVED_PREFIXES)
    return not is_ours and len(name) <= MAX_NAME and NAME.fullmatch(name) is not None


def checked_property(name: str, value: object) -> Value | None:
    """None, or empty text, takes it away."""
    if not is_property(name):
        raise SettingsError(
            f"{name!r} cannot name a property. A name starts with a letter, and has up to {MAX_NAME} "
            f"letters, digits, spaces and _ . -. It is none of {', '.join(RESERVED)}, "
            f"and does not start with {', '.join(RESERVED_PREFIXES)}."
        )
    if value is None or value == "":
        return None
    if isinstance(value, str) and len(value) <= MAX_TEXT and not re.search("[\ud800-\udfff\0]", value):
        return value
    if isinstance(value, int | float) and abs(value) < 2**53 and math.isfinite(value):
        return value
    raise SettingsError(
        f"{name} must be a number, true, false, or UTF-8 text of up to {MAX_TEXT:,} characters."
    )


def checked_properties(given: Mapping[str, object]) -> dict[str, Value]:
    """Without the empty ones."""
    checked = {name: checked_property(name, value) for name, value in given.items()}
    return {name: value for name, value in checked.items() if value is not None}


def parse_value(text: str) -> Value:
    """As it is typed. In quotes it is always text, and so is a number with a leading zero."""
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if NUMBER.fullmatch(text):
        return int(text) if text.lstrip("-").isdigit() else float(text)
    return text


def parse_assignments(texts: list[str]) -> dict[str, Value | None]:
    """From `NAME=VALUE`."""
    found: dict[str, Value | None] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or name.strip() in found:
            raise SettingsError(f"{text!r} is not NAME=VALUE, as in operator=ana, with each name once.")
        found[name.strip()] = parse_value(value)
        checked_property(name.strip(), found[name.strip()])
    return found


def as_text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
