"""What is done to an episode on its way out. It is only data: verification reads it, but not its code."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from eva_pipeline.media.encoding import Encoding

TRIMMED_PSNR_DB = 38
"""The least for any frame of a trimmed video that had to be encoded."""
RESAMPLED_PSNR_DB = 24
"""The same where a mix's size or fps, or an import, has the pictures encoded with the user's own settings."""


@dataclass(frozen=True)
class Conversion:
    """Into another unit: `value * scale + offset`."""

    column: str
    channels: tuple[int, ...]
    scale: float
    offset: float


@dataclass(frozen=True)
class Edits:
    """Columns and cameras go by the names that the source stores them under."""

    trim: tuple[int, int | None] | None = None
    """The first frame kept, and the first left out."""
    ranges: tuple[tuple[int, int], ...] = ()
    """If there are several, each is to be an episode. `trim` reaches over all, or is one of them."""
    pauses: tuple[tuple[int, int], ...] = ()
    """Frames to cut out, in order."""
    task: str | None = None
    range_tasks: tuple[str, ...] = ()
    outcome: str | None = None
    """As a person has decided it."""
    outcome_ends: tuple[int, ...] = ()
    """A range is known to show the outcome by the first of these frames that lies after its start."""

    dropped: tuple[str, ...] = ()
    renamed: dict[str, str] = field(default_factory=dict)
    renamed_tasks: dict[str, str] = field(default_factory=dict)
    renumbered_subtasks: dict[int, int] = field(default_factory=dict)
    conversions: tuple[Conversion, ...] = ()
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The new height and width of some cameras."""
    step: int = 1
    """Keep every frame, every second one, and so on."""
    encoding: Encoding | None = None
    """For the videos that `sizes` or `step` change, and for pictures that an import makes a video of."""

    retime_table: bool = False
    """Put `timestamp` on the fps grid, and keep the measured times in a column of their own."""
    retime_videos: bool = False
    """Put the videos' frames on the fps grid."""
    shortest: int | None = None
    """Where rows and frames differ in number, how many of each are kept."""
    encode_again: tuple[str, ...] = ()
    """Cameras whose packets LeRobot could not seek in."""
    zeroed: dict[str, list[int]] = field(default_factory=dict)
    """The channels of some columns that were never measured, and get 0 in place of NaN."""

    tidy: bool = False
    """Derive missing index columns, and store indices, scalars and pictures as LeRobot does."""
    task_index: int | None = None
    """For a table that `tidy` finds without one."""
    columns: dict[str, str] = field(default_factory=dict)
    """Those that plugins add, each with the digest of its values."""

    def __repr__(self) -> str:
        """Only those that are made. Digests are taken of this, which a new kind of edit must not change."""
        made = (f"{name}={value!r}" for name, value in vars(self).items() if value != getattr(NO_EDITS, name))
        return f"Edits({', '.join(made)})"

    @property
    def moves_frames(self) -> bool:
        return bool(self.trim or self.pauses or self.shortest or self.step > 1)

    @property
    def in_any_format(self) -> "Edits":
        """Without those that some formats need and others do not."""
        return replace(self, retime_table=False, retime_videos=False, encode_again=())

    @property
    def of_each_range(self) -> list["Edits"]:
        if not self.ranges or self.trim in self.ranges:
            return [self]
        tasks = self.range_tasks or [self.task] * len(self.ranges)
        return [replace(self, trim=own, task=task) for own, task in zip(self.ranges, tasks, strict=True)]

    @property
    def of_whole_take(self) -> "Edits":
        """From those of one of its ranges."""
        if not self.ranges:
            return self
        return replace(
            self, trim=(self.ranges[0][0], self.ranges[-1][1]), task=None if self.range_tasks else self.task
        )

    def of_camera(self, camera: str) -> list[object]:
        """Those that change what a camera shows. Empty if none does."""
        decisive: list[object] = [self.trim, self.shortest, self.sizes.get(camera), self.step]
        if self.pauses:
            return [*decisive, self.pauses]
        return [] if decisive == [None, None, None, 1] else decisive

    def resamples(self, camera: str) -> bool:
        return camera in self.sizes or self.step > 1

    def stored_name(self, name: str) -> str:
        return next((stored for stored, new in self.renamed.items() if new == name), name)


NO_EDITS = Edits()


class EditEffects(NamedTuple):
    """What only an episode's table can tell of its edits."""

    is_cut_short: bool = False
    """Whether the trim ends before the task does."""
    losses: Sequence[str] = ()
    """What could not be carried, for the user."""
