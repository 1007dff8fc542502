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
    """With the options that exports keep. Where formats differ, it rejects only what all of them do."""
    kept = []
    for record in layout.export_root(raw).glob(f"[!.]*/{layout.PAIR_RECORD}"):
        with suppress(OSError, ValueError), record.open("rb") as file:  # `status` says what is wrong.
            kept.append(from_json(file.read(HEAD_BYTES), allow_partial=True).get("options") or {})
    review = settings.require_review or (bool(kept) and all(each.get("require_review") for each in kept))
    failures = any(each.get("keep_failures") for each in kept)
    return SplitRule(replace(settings, require_review=review, keep_failures=failures))
