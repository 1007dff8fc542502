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
        get_status,
        inspect_dataset,
        list_episodes,
        list_versions,
        merge_datasets,
        open_dataset,
        remove_tag,
        set_verdict,
        upload_accepted,
        verify_export,
        write_report,
    )
    from eva_pipeline.formats.reader import open_export
    from eva_pipeline.model.plugins import check, column

__all__ = [
    "EvaError",
    "check",
    "column",
    "diff_versions",
    "edit_episodes",
    "export_dataset",
    "get_status",
    "inspect_dataset",
    "list_episodes",
    "list_versions",
    "merge_datasets",
    "open_dataset",
    "open_export",
    "remove_tag",
    "set_verdict",
    "upload_accepted",
    "verify_export",
    "write_report",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = {"open_export": ".formats.reader", "check": ".model.plugins", "column": ".model.plugins"}
        return getattr(import_module(modules.get(name, ".api"), __name__), name)
