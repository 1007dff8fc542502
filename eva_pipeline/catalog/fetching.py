"""Gets episodes' files from the Hub, for work that is about to read them. Other datasets have theirs."""

from collections.abc import Iterable

from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.progress import Progress, silent
from eva_pipeline.model import hub
from eva_pipeline.model.episode import Episode


def fetch_episodes(episodes: Iterable[Episode], progress: Progress = silent, *, videos: bool = True) -> None:
    for root, own in by_key((episode.unedited.root, episode) for episode in episodes).items():
        hub.fetch(root, (file for each in own for file in _files(each, videos=videos)), progress)


def is_unfetched(episode: Episode) -> bool:
    return bool(hub.unfetched(episode.unedited.root, _files(episode, videos=True)))


def _files(episode: Episode, *, videos: bool) -> Iterable[str]:
    """Without the cameras that a mix drops."""
    yield episode.unedited.file
    for camera, track in episode.unedited.videos.items() if videos else ():
        if camera not in episode.edits.dropped:
            yield track.file
