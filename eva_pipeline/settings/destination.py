"""What the settings of all destinations have in common."""

import re
from typing import ClassVar

from pydantic import Field, field_validator

from eva_pipeline.base.errors import SettingsError
from eva_pipeline.model.layout import name_fault
from eva_pipeline.settings.section import Section

# Of a folder name's 255, this leaves the 42 that staging adds.
MAX_TARGET_BYTES = 213


class Destination(Section):
    timeout_sec: float = Field(30, gt=0)
    attempts: int = Field(5, ge=1, le=100)


class FolderDestination(Destination):
    SECTION: ClassVar[str]

    remote_name: str = "{dataset}_{format}"

    def target_name(self, dataset: str, format: str, tag: str | None = None) -> str:
        name = filled(self.remote_name, dataset, format, tag)
        if fault := name_fault(name, MAX_TARGET_BYTES):
            raise SettingsError(
                f"The folder on the server cannot be called {name!r}: it {fault}. "
                f"Set another remote_name under [collection.storage.{self.SECTION}]."
            )
        return name

    @field_validator("remote_name")
    @classmethod
    def _one_folder(cls, template: str) -> str:
        if fault := name_fault(sample_of(template), MAX_TARGET_BYTES):
            raise ValueError(fault)
        return template


def filled(template: str, dataset: str, format: str, tag: str | None) -> str:
    """A tag has a name of its own, so that it never becomes the latest under the usual one."""
    return template.format(dataset=dataset, format=format) + (f"-{tag}" if tag else "")


def sample_of(template: str) -> str:
    """A name that the template could give."""
    sample = re.sub(r"\{(dataset|format)\}", "x", template)
    if re.search("[{}]", sample):
        raise ValueError("may only use {dataset} and {format}")
    return sample
