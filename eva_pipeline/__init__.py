"""Takes robot teleoperation episodes to the training cluster, and proves that they arrived whole.

The names here are the public Python interface. They load on first use, so that the command line and
pool workers import only what they need.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from eva_pipeline.base.errors import EvaError

if TYPE_CHECKING:
    from eva_pipeline.api import (
        diff_versions,
        edit_episodes,
        export_dataset,
        list_episodes,
        list_versions,
        merge_datasets,
        remove_tag,
        set_verdict,
        upload_accepted,
        verify_export,
    )
    from eva_pipeline.formats.reader import open_export

__all__ = [
    "EvaError",
    "diff_versions",
    "edit_episodes",
    "export_dataset",
    "list_episodes",
    "list_versions",
    "merge_datasets",
    "open_export",
    "remove_tag",
    "set_verdict",
    "upload_accepted",
    "verify_export",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".formats.reader" if name == "open_export" else ".api", __name__), name)
