"""The rules that a dataset was written to."""

from collections.abc import Collection
from dataclasses import dataclass, field

from eva_pipeline.model.labels import OUTCOME_COLUMNS
from eva_pipeline.model.meanings.persistent_language import LANGUAGE_PERSISTENT
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.relative_actions import RelativeActions
from eva_pipeline.model.subtasks import SUBTASK_TEXT


@dataclass(frozen=True)
class Expectations:
    """How a dataset was written, and how closely to look at it."""

    format: str
    deep: bool = False
    is_import: bool = False
    is_retimed: bool = False
    is_of_first_release: bool = False
    """Then its metadata was written to other rules, and only part of it is held to these."""
    carries_meaning: bool = True
    """Otherwise whatever names a frame or an episode was copied as it was, and no quantile was widened."""
    left_behind: Collection[str] = ()
    """The columns, fields and side files that the user was told it lacks."""
    relative_actions: RelativeActions | None = None
    has_subtasks: bool = False
    """Whether someone had labelled any, so that all were written anew."""
    added_columns: Collection[str] = ()
    """Those of plugins. They are held to the digests of what was returned."""
    has_other_description: bool = False
    """Whether the source's `info.json` or side files have changed since."""
    options: ExportOptions = field(default_factory=ExportOptions)

    @property
    def label_columns(self) -> dict[str, str]:
        """Those that it may have though its source has not, each with its dtype."""
        subtasks = {LANGUAGE_PERSISTENT: "language", SUBTASK_TEXT: "string"}
        outcomes = OUTCOME_COLUMNS if self.options.keep_failures else {}
        return (subtasks if self.has_subtasks else {}) | outcomes
