"""Where the next export will put an episode."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic_core import from_json

from eva_pipeline.model import layout
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.split import SplitRule

# A record begins with its options, and may go on for many megabytes.
HEAD_BYTES = 2**14


def split_rule(raw: Path, settings: ExportOptions) -> SplitRule:
    """By the settings, and by the options that are kept from the latest export."""
    kept = dict[str, bool]()
    with suppress(OSError, ValueError):  # There is none, or `status` says what is wrong with it.
        records = layout.export_root(raw).glob(f"[!.]*/{layout.PAIR_RECORD}")
        with max(records, key=lambda path: path.stat().st_mtime_ns).open("rb") as file:
            kept = from_json(file.read(HEAD_BYTES), allow_partial=True).get("options") or {}
    review = settings.require_review or kept.get("require_review", False)
    return SplitRule(replace(settings, require_review=review, keep_failures=kept.get("keep_failures", False)))
