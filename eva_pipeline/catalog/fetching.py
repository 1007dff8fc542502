"""Gets episodes' files from the Hub, for work that is about to read them. Other datasets have theirs."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from eva_pipeline.base.progress import Progress, silent
from eva_pipeline.model import hub
from eva_pipeline.model.episode import Episode


def fetch_episodes(episodes: Iterable[Episode], progress: Progress = silent, *, videos: bool = True) -> None:
    by_root: dict[Path, list[Episode]] = defaultdict(list)
    for episode in episodes:
        by_root[episode.unedited.root].append(episode)
    for root, own in by_root.items():
        hub.fetch(root, (file for each in own for file in _files(each, videos=videos)), progress)


def is_unfetched(episode: Episode) -> bool:
    return bool(hub.unfetched(episode.unedited.root, _files(episode, videos=True)))


def _files(episode: Episode, *, videos: bool) -> Iterable[str]:
    """Without the cameras that a mix drops."""
    yield episode.unedited.file
    for camera, track in episode.unedited.videos.items() if videos else ():
        if camera not in episode.edits.dropped:
            yield track.file
