"""Every problem that a dataset or an episode can have. The names are stable."""

from enum import Enum, StrEnum
from typing import Self


class Severity(StrEnum):
    """An error in the files stops an export. One in what they show flags the episode red."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    @property
    def flag(self) -> str:
        """Its name in `quality_issues`, and wherever inspection's findings are shown."""
        return {Severity.ERROR: "red", Severity.WARNING: "warn", Severity.NOTE: "note"}[self]


SKIP = "or leave the episode out with --skip-broken."
IMPORT = "Make a copy that LeRobot reads with eva-pipeline import, and export that."
REVIEW = "Look at the episode, and pass or fail it."


class Code(Enum):
    """Each with its usual severity and its remedy. Users see the names: inspection's are in lower case."""

    severity: Severity
    remedy: str

    def __new__(cls, severity: str, remedy: str) -> Self:
        code = object.__new__(cls)
        code._value_ = len(cls.__members__)  # Otherwise codes that share a remedy would be one.
        code.severity, code.remedy = Severity(severity), remedy
        return code

    MISSING_FILE = "error", "Restore the file from its source."
    EMPTY_FILE = "error", "Its writing or copying was cut off. Restore it from its source."
    LFS_POINTER = "error", "Fetch the real files with git lfs pull."
    PARQUET_FOOTER = (
        "error",
        f"Its writer crashed or is still at work, or the copy was cut off. Restore it, {SKIP}",
    )
    UNREADABLE_FILE = "error", f"Restore it, {SKIP}"
    INVALID_METADATA = "error", "Correct it by hand."
    UNKNOWN_VERSION = "error", "Set codebase_version to the version that the files have."
    VERSION_MISMATCH = "error", "Set codebase_version to v3.0, or restore the v2 files."
    VERSION_MISMATCH_V3 = "error", "Set codebase_version to v2.1, or finish the conversion to v3.0."
    UNKNOWN_DTYPE = "error", "Declare the type that is stored."
    INVALID_SHAPE = "error", "Give a list of positive whole numbers, [1] for a scalar."
    DUPLICATE_EPISODE = "error", "Remove one of the rows."
    CAMERA_WITHOUT_FILES = "error", "Restore its videos. Otherwise eva-pipeline import drops the camera."
    MISSING_COLUMN = "error", "eva-pipeline import derives index columns, and undeclares others."
    WRONG_TYPE = "error", f"Restore the table, {SKIP}"
    WIDTH_MISMATCH = "error", "eva-pipeline import declares what is stored, if all episodes agree."
    UNKNOWN_TASK = "error", "Add the task to the task table."
    FRAME_COUNT = "error", f"Restore the video, {SKIP}"
    RANGE_OVERLAP = "error", f"Two episodes claim the same data. Convert the dataset again, {SKIP}"
    RANGE_PAST_END = "error", f"The shard is cut short, or the range is wrong. Restore it, {SKIP}"
    BAD_LAYOUT = "error", "Export it again."
    INVALID_QUERY = "error", "Correct where in mix.toml."
    SOURCES_DIFFER = "error", "Settle it in mix.toml."
    CHECKSUM_MISMATCH = "error", "This copy is not the one that was verified. Copy it again."

    NAMES_MISMATCH = "warning", "Give one name for each value."
    TOTALS_MISMATCH = "warning", "eva-pipeline import and export both write true totals."
    LENGTH_MISMATCH = "warning", "eva-pipeline import and export both take the length from the table."
    INDEX_MISMATCH = "warning", "Check that it is the right file. Import and export both renumber."
    MISSING_EPISODE_COLUMN = "warning", "Readers of v3.0 need it. eva-pipeline export writes it."
    NO_TRAIN_SPLIT = "warning", 'Add "splits": {"train": "0:<total_episodes>"}.'
    NONSTANDARD_TEMPLATE = "warning", "Some readers know only the default, which eva-pipeline export writes."
    SUBTASKS_OUTSIDE_V3 = "warning", "Readers of this version ignore it."
    TASKS_NOT_INDEXED = "warning", "LeRobot will give a number as the prompt. eva-pipeline export mends it."
    DTYPE_MISMATCH = "warning", "eva-pipeline import declares what is stored."
    UNDECLARED_COLUMN = "warning", "eva-pipeline import declares it."
    NO_FRAME_COLUMN = "warning", "eva-pipeline import derives it."
    OFF_GRID = "warning", "LeRobot's reader refuses these times, so exports for it are retimed."
    MISSING_STATS = "warning", "Some trainers need it. eva-pipeline import and export both write it."
    STALE_STATS = "warning", "eva-pipeline import and export both compute the statistics anew."
    UNLISTED_FILE = (
        "warning",
        "It may be the only copy of an episode, so keep it. Restore its row to export it.",
    )
    LOCATOR_MISMATCH = "warning", "The files are followed, as LeRobot does. An export has true offsets."
    TASK_MISMATCH = "warning", "Training uses the task table, and an export's rows follow that."
    NO_CAMERA_NAMES = "warning", "LeRobot's policies need them. eva-pipeline export fills them in."
    NOT_SEEKABLE = "warning", "LeRobot fails on some of its frames, so exports for it are encoded again."
    NON_FINITE = "warning", "It is rejected, unless a trim cuts those frames off."
    UNMEASURED_CHANNEL = "warning", "Export or import with --repair, which writes 0 there."
    NOT_LOADABLE = "warning", IMPORT
    LOST_REVIEW = "warning", "If the episode was only rewritten, review it again."
    DOUBTFUL_MATCH = (
        "warning",
        "Decide again, or confirm what was decided with eva-pipeline qc RAW doubtful --confirm.",
    )
    OUTDATED_VERDICT = "warning", "To change the verdict, or to correct the row, use eva-pipeline qc."
    NOT_FETCHED = "error", "To have it in rejected/, export with --fetch-rejected."
    PLUGIN_FAILED = "error", "Correct the plugin, or fail the episode."
    UNSTATED = (
        "warning",
        "eva-pipeline import needs them from --fps, --task or --map, and prints the map to fill in.",
    )
    LEFT_OUT = "warning", "It stays in the source. A map can name any that holds numbers or pictures."
    READ_WITH_CAVEAT = "warning", "Look at the episode once it is imported."
    FLAGGED_RED = "warning", "It is imported all the same, and rejected unless someone passes it."

    unreadable_table = "error", REVIEW
    missing_video = "error", REVIEW
    corrupt_video = "error", REVIEW
    frame_count_mismatch = "error", REVIEW
    non_finite_value = "error", REVIEW
    non_monotonic_timestamp = "error", REVIEW
    time_gap = "error", REVIEW
    spike = "error", REVIEW
    gripper_chatter = "error", REVIEW
    state_frozen = "error", REVIEW
    state_lag = "error", REVIEW
    black_camera = "error", REVIEW
    frozen_camera = "error", REVIEW
    cameras_swapped = "error", REVIEW
    camera_stutter = "warning", REVIEW
    length_outlier = "warning", REVIEW
    duplicate_episode = "warning", REVIEW
    stale_first_frame = "warning", "Trim it off with edit --trim-idle."
    wrapped_angle = "warning", "A policy learns the jump as a motion. Unwrap the angle, or fail the episode."
    aborted = "warning", REVIEW
    no_grasp = "warning", REVIEW
    not_done = "warning", REVIEW
    empty_grasp = "warning", REVIEW
    missing_subtask = "warning", REVIEW
    unusual_start = "warning", "Look at its first frames, and trim them off."
    shaky = "warning", REVIEW
    detour = "warning", REVIEW
    hesitant = "warning", REVIEW
    regrasp = "warning", REVIEW
    unusual_ending = "warning", REVIEW
    near_duplicate = "warning", REVIEW
    idle = "note", REVIEW
    plugin_red = "error", REVIEW
    plugin_warning = "warning", REVIEW
    plugin_note = "note", REVIEW
