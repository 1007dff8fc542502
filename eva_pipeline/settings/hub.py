"""`[collection.storage.hub]`: a dataset repository on the Hugging Face Hub. The login is no part of it."""

import re

from pydantic import Field, field_validator

from eva_pipeline.base.errors import SettingsError
from eva_pipeline.settings.destination import Destination, filled, sample_of

NAME = r"\w(?:[\w.-]{0,94}\w)?"
RULE = "must be owner/name, each of at most 96 ASCII letters, digits and . _ -, with no -- or .."


class Hub(Destination):
    repo_id: str
    private: bool = Field(True, strict=True)
    # The Hub is silent while it makes a commit, which takes a minute for thousands of files.
    timeout_sec: float = Field(120, gt=0)

    def repository(self, dataset: str, format: str, tag: str | None = None) -> str:
        repo_id = filled(self.repo_id, dataset, format, tag)
        if not _is_valid(repo_id):
            raise SettingsError(
                f"The repository cannot be called {repo_id!r}: it {RULE}. "
                "Set another repo_id under [collection.storage.hub]."
            )
        return repo_id

    @field_validator("repo_id")
    @classmethod
    def _owner_and_name(cls, template: str) -> str:
        if not _is_valid(sample_of(template)):
            raise ValueError(RULE)
        return template


def _is_valid(repo_id: str) -> bool:
    is_spelt_well = re.fullmatch(f"{NAME}/{NAME}", repo_id, re.ASCII) is not None
    return is_spelt_well and not re.search(r"--|\.\.|\.git$", repo_id)
