"""Where a LeRobot dataset keeps its files."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.errors import DatasetError, FileError, SettingsError

RAW = "raw"
INFO = "meta/info.json"
EPISODES = "meta/episodes.jsonl"
EPISODE_STATS = "meta/episodes_stats.jsonl"
TASKS = "meta/tasks.jsonl"
STATS = "meta/stats.json"
REVIEWS = "meta/qc.jsonl"
MARKER = "meta/quality_split.json"
MANIFEST = "meta/SHA256SUMS"
APPEND_INTENT = "meta/.appending.json"
PAIR_RECORD = "export.json"
DECISIONS = "meta/eva_decisions.jsonl"
MIX = "mix.toml"
HELD_OUT_FOLDER = "accepted/val"

# Earlier releases kept decisions in these. They are read into the log once, and left as they are.
OLD_REVIEWS = "meta/eva_reviews.jsonl"
OLD_EDITS = "meta/edits.jsonl"
OLD_HISTORY = "meta/.review_history.jsonl"

EPISODE_STEM = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}"
V2_DATA_PATH = EPISODE_STEM + ".parquet"
V2_VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
V3_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
V3_VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
V3_EPISODES_PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
V3_EPISODES = "meta/episodes"
V3_TASKS = "meta/tasks.parquet"
SUBTASKS = "meta/subtasks.parquet"

DEFAULT_CHUNKS_SIZE = 1000
MAX_NAME_BYTES = 180  # Of a file name's 255, this leaves room for a staging or copy suffix.
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
PLACEHOLDER = re.compile(r"\{(\w+)(?::0?\d?d)?\}")


def fill(template: str, **values: int | str) -> str:
    """The relative path that a template names. Templates come from the dataset, so they are checked."""
    _check_placeholders(template, frozenset(values))
    try:
        relative = template.format(**values)
    except (ValueError, IndexError) as error:
        raise FileError(Path(INFO), f"the path template {template!r} is malformed: {error}.") from error
    return inside(relative)


def inside(relative: str) -> str:
    if relative.startswith("/") or ".." in relative.split("/") or CONTROL_CHARACTER.search(relative):
        raise FileError(Path(INFO), f"the path {relative!r} leads outside the dataset.")
    return relative


def episode_path(template: str, chunk: int, episode: int, camera: str = "") -> str:
    return fill(template, episode_chunk=chunk, chunk_index=chunk, episode_index=episode, video_key=camera)


def is_dataset(folder: Path) -> bool:
    """It may be one that is still being copied."""
    return os.path.isdir(folder / "meta") or is_mix(folder)  # noqa: PTH112


def is_mix(folder: Path) -> bool:
    """`Path` would raise where it may not look."""
    return os.path.isfile(folder / MIX) and not os.path.isfile(folder / INFO)  # noqa: PTH113


def key_file(root: Path) -> Path:
    return root / (MIX if is_mix(root) else INFO)


def raw_root(path: Path) -> Path:
    """The dataset at a path, or in its `raw/`. Links stay unresolved: exports go beside the name given."""
    root = Path(os.path.abspath(path.expanduser()))  # noqa: PTH100
    if not (root / INFO).exists() and (root / RAW).is_dir():
        root /= RAW
    if (shown := wording.printable(str(root.resolve()))) != str(root.resolve()):
        raise DatasetError(f"The path {shown} is not UTF-8. Rename it.")
    if not (root / INFO).is_file() and not is_mix(root):
        raise DatasetError(f"{root} is not a LeRobot dataset: {INFO} is missing.")
    return root


def episode_tables(root: Path) -> list[str]:
    """The files that list a v3.0 dataset's episodes."""
    return sorted(path.relative_to(root).as_posix() for path in root.glob(f"{V3_EPISODES}/*/*.parquet"))


def describing_files(root: Path) -> list[str]:
    """All its files but the episodes' own. One of them changes whenever an episode or a verdict does."""
    files = {INFO, *episode_tables(root)}
    for folder in ("", "meta/"):
        with suppress(OSError), os.scandir(root / folder) as entries:
            files.update(folder + each.name for each in entries if each.name[0] != "." and each.is_file())
    return sorted(files)


def dataset_name(root: Path) -> str:
    if repository := hub_repository(root):
        return repository.name.rpartition("--")[2]
    return root.parent.name if root.name == RAW else root.name


def hub_repository(root: Path) -> Path | None:
    """For a snapshot in Hugging Face's cache, the folder whose `blobs/` its files are links to."""
    repository = root.parent.parent
    return (
        repository if root.parent.name == "snapshots" and repository.name.startswith("datasets--") else None
    )


def export_root(root: Path) -> Path:
    """Where everything that is made from a raw dataset goes."""
    if is_mix(root):
        return root / "export"
    if is_published(root) and not root.is_symlink():
        # Not beside it, since its pair's folder is replaced whole by the next export.
        pair = _pair_of(root)
        return pair.with_name("_".join([*root.resolve().relative_to(pair.parent).parts, "export"]))
    beside = root.parent / ("export" if root.name == RAW else f"{root.name}_export")
    # That cache is another library's. An export that an earlier release has left there stays in use.
    if (repository := hub_repository(root)) and not any(beside.glob(f"*/{PAIR_RECORD}")):
        return user_dir() / repository.name / "export"
    return beside


def is_published(root: Path) -> bool:
    """Whether the folder is a part of a pair, where any new file would fail the next verification."""
    return (root / MANIFEST).is_file() and (_pair_of(root) / PAIR_RECORD).is_file()


def _pair_of(part: Path) -> Path:
    real = part.resolve()
    return real.parents[1] if real.match(HELD_OUT_FOLDER) else real.parent


def user_dir() -> Path:
    """For what cannot lie beside its dataset."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "eva-pipeline"


def takes_root(root: Path) -> Path:
    """Where the recorder keeps takes until they are saved."""
    return (root.parent if root.name == RAW else root) / "takes"


def checked_name(name: str) -> str:
    """A name that is safe to use as one folder of a path."""
    if fault := name_fault(name, MAX_NAME_BYTES):
        raise SettingsError(f"{name!r} cannot name a dataset: it {fault}.")
    return name


def name_fault(name: str, max_bytes: int) -> str | None:
    if not name or name != name.strip() or name.startswith(".") or re.search(r"[/\\]", name):
        return "must be one folder's name, with no slash, leading dot or outer spaces"
    if CONTROL_CHARACTER.search(name):
        return "must be UTF-8, with no control characters"
    if len(name.encode()) > max_bytes:
        return f"must have at most {max_bytes} bytes"
    return None


@lru_cache
def _check_placeholders(template: str, known: frozenset[str]) -> None:
    if not known.issuperset(PLACEHOLDER.findall(template)) or "{" in PLACEHOLDER.sub("", template):
        names = ", ".join(f"{{{name}}}" for name in sorted(known))
        raise FileError(Path(INFO), f"the path template {template!r} may only use {names}.")
