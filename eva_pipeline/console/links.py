"""Keeps the console from serving a file that only a link puts into a dataset."""

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.model import layout
from eva_pipeline.model.episode import Episode


def require_own_files(episode: Episode) -> None:
    stored = episode.unedited
    root = stored.root.resolve()
    folder = layout.hub_repository(root) or root
    if not all((root / file).resolve().is_relative_to(folder) for file in stored.files):
        raise DatasetError(
            f"A file of episode {episode.index} is a link out of {layout.dataset_name(stored.root)}, "
            "which the console does not follow."
        )
