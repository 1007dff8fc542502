"""All that the definitions take from the settings. Ticks and runs read the file anew for the rest."""

import json
import os
from dataclasses import asdict, dataclass
from typing import Self

from eva_pipeline.delivery.registry import configured
from eva_pipeline.settings import Settings

STARTED_WITH_VARIABLE = "EVA_STARTED_WITH"


@dataclass(frozen=True)
class DefinitionSettings:
    settings_file: str
    """Empty for the defaults."""
    cron: str
    poll_sec: int
    destinations: list[str]
    """Those that have assets. A backfill would count the others' as failed."""
    formats: list[str]
    auto_upload: bool

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            str(settings.file) if settings.file.exists() else "",
            settings.pipeline.schedule,
            settings.pipeline.poll_sec,
            configured(settings),
            list(settings.pipeline.formats),
            settings.pipeline.auto_upload,
        )

    @classmethod
    def started_with(cls) -> Self | None:
        """Those of the `up` that started this process, if one did."""
        stated = os.environ.get(STARTED_WITH_VARIABLE)
        return cls(**json.loads(stated)) if stated else None

    def as_environment(self) -> dict[str, str]:
        return {STARTED_WITH_VARIABLE: json.dumps(asdict(self))}

    def automatic_uploads(self, settings: Settings) -> list[tuple[str, str]]:
        """Each format that automation delivers, with each of its destinations."""
        formats = settings.pipeline.formats if settings.pipeline.auto_upload else []
        return [
            (name, to) for name in formats for to in configured(settings, name) if to in self.destinations
        ]

    def notes_on(self, settings: Settings) -> list[str]:
        """What the settings have come to ask for, and these definitions cannot do."""
        return [
            f"Nothing is delivered to [collection.storage.{to}] until Dagster's definitions are reloaded."
            for to in configured(settings)
            if to not in self.destinations
        ]
