"""The dataset card: the subset's README, or a short one of ours, under the Hub's front matter."""

import re

import yaml

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.export.card import CARD, true_card
from eva_pipeline.model import layout
from eva_pipeline.model.row import VAL

TAG = "LeRobot"
TABLES = "data/*/*.parquet"
FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\r?\n(.*?)^---[ \t]*(?:\r?\n|\Z)", re.DOTALL | re.MULTILINE)
# They count the source's rows and bytes. The Hub works them out for itself.
SOURCE_COUNTS = ("dataset_info", "size_categories")
DESCRIPTION = f"""
The accepted episodes of a dataset, exported and verified by EVA Pipeline.
`sha256sum -c {layout.MANIFEST}` checks a download.

[{layout.INFO}]({layout.INFO}):
```json
{{"codebase_version": ""}}
```
""".encode()


def card(info: Row, readme: bytes | None, *, has_held_out: bool) -> bytes:
    """The same subset always gets the same card."""
    fields, text = _parsed(true_card(readme or DESCRIPTION, info))
    fields = {key: value for key, value in fields.items() if key not in SOURCE_COUNTS}
    tags = fields.get("tags") or []
    tags = tags if isinstance(tags, list) else [tags]
    fields.setdefault("task_categories", ["robotics"])
    fields["tags"] = tags if TAG in tags else [TAG, *tags]
    splits = [{"split": "train", "path": TABLES}, {"split": "validation", "path": f"{VAL}/{TABLES}"}]
    fields["configs"] = [{"config_name": "default", "data_files": splits if has_held_out else TABLES}]
    return f"---\n{yaml.safe_dump(fields, allow_unicode=True, sort_keys=False)}---\n{text}".encode()


def _parsed(readme: bytes) -> tuple[Row, str]:
    remedy = f"Correct the dataset's {CARD}, and export again."
    try:
        text = readme.decode("utf-8-sig")
        if (match := FRONT_MATTER.match(text)) is None:
            return {}, text
        fields = yaml.safe_load(match[1]) or {}
    except (ValueError, yaml.YAMLError) as error:
        raise DeliveryError(f"{CARD} cannot be made a dataset card: {error}\n{remedy}") from error
    if not isinstance(fields, dict):
        raise DeliveryError(f"The front matter of {CARD} is not a table of keys.\n{remedy}")
    return fields, text[match.end() :]
