"""`[collection.schema]`: what the robot sends, and what the dataset calls it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from eva_pipeline.model.options import Limits
from eva_pipeline.model.source_map import ColorOrder
from eva_pipeline.settings.section import Section

EEF_PARTS = ("x", "y", "z", "qw", "qx", "qy", "qz", "gripper")
FIXED_COLUMNS = ("timestamp", "capture_time", "frame_index", "episode_index", "index", "task_index")

Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=100)]


class Group(Section):
    """Joints that come as one vector."""

    size: int = Field(7, ge=1, le=1000)
    grippers: list[int] = [-1]
    joints: list[str] | None = None
    has_eef: bool = True

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.joints is not None and len(self.joints) != self.size:
            raise ValueError(f"joints has {len(self.joints)} names, but size is {self.size}")
        if not all(-self.size <= position < self.size for position in self.grippers):
            raise ValueError(f"grippers must be positions below the size, {self.size}")
        return self

    @property
    def gripper_positions(self) -> list[int]:
        return sorted({position % self.size for position in self.grippers})

    def joint_names(self) -> list[str]:
        grippers = self.gripper_positions
        named = {at: "gripper" if len(grippers) == 1 else f"gripper{n}" for n, at in enumerate(grippers)}
        return self.joints or [named.get(position, f"j{position}") for position in range(self.size)]


class Columns(Section):
    state: Name = "observation.state"
    action: Name = "action"
    eef: Name | None = None
    action_eef: Name | None = None

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        names = [*filter(None, (self.state, self.action, self.eef, self.action_eef)), *FIXED_COLUMNS]
        if len(set(names)) < len(names):
            raise ValueError(f"each column needs a name of its own, and none of {', '.join(FIXED_COLUMNS)}")
        return self


class Robot(Section):
    robot_type: str = "two_arm"
    groups: dict[Name, Group] = Field(
        default_factory=lambda: {"left_arm": Group(), "right_arm": Group()}, min_length=1
    )
    cameras: list[Name] = ["cam_high", "cam_left_wrist", "cam_right_wrist"]
    color_order: ColorOrder = "bgr"
    """Of a new dataset. Unless it is set, an existing one goes on as it began."""
    action_source: Literal["robot", "next_state"] = "robot"
    columns: Columns = Field(default_factory=Columns)
    min_episode_frames: int = Field(10, ge=1)
    skew_tolerance_sec: float | None = Field(None, gt=0)

    @property
    def limits(self) -> Limits:
        return Limits(self.min_episode_frames, self.skew_tolerance_sec)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.cameras)) < len(self.cameras):
            raise ValueError("cameras names one camera twice")
        if self.action_source == "next_state" and self.columns.action_eef and not self.columns.eef:
            raise ValueError('with action_source = "next_state", columns.action_eef needs columns.eef')
        return self
