"""The order of the colours in the robot's pictures, which the wire does not state."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from eva_pipeline.base.errors import EvaError
from eva_pipeline.formats.lerobot_v21.appending import TAKE_ID, rows_mention
from eva_pipeline.model.info import Info
from eva_pipeline.model.source_map import ColorOrder
from eva_pipeline.settings import Settings
from recorder.header import COLOR_ORDER, HEADER, Header
from recorder.take_folder import take_folders

SETTING = "collection.schema.color_order"


@dataclass(frozen=True)
class Colors:
    order: ColorOrder
    warning: str | None = None
    is_contradicted: bool = False
    """By the settings. The warning then says why no take can start."""


def colors_of(settings: Settings, dataset: str | None) -> Colors:
    """A dataset goes on as it began. A new one follows the setting, or else EVA's nodes."""
    robot = settings.collection.robot
    setting = robot.color_order if "color_order" in robot.model_fields_set else None
    if not robot.cameras:
        return Colors(robot.color_order)
    begun = _stated_order(settings.raw(dataset)) if dataset else None
    if dataset and not begun and _has_recorded_takes(settings.raw(dataset)):
        # It is from when the order was not stored and RGB was the default.
        if setting == "bgr":
            return Colors(
                "bgr",
                f"{dataset} does not state its colour order, and goes on as BGR because {SETTING} says so. "
                "If it was begun without that setting, record into a new dataset.",
            )
        begun = "rgb"
    if begun and setting and begun != setting:
        return Colors(
            begun,
            f'{dataset} was begun with {begun.upper()} pictures, but {SETTING} is "{setting}". '
            "Record into a new dataset, or put the setting back.",
            is_contradicted=True,
        )
    if setting:
        return Colors(setting)
    if begun == "rgb":
        return Colors(
            "rgb",
            f"{dataset} was begun with RGB pictures and goes on so, but EVA's nodes send BGR. "
            f'If red looks blue, record into a new dataset; if not, set {SETTING} = "rgb".',
        )
    return Colors(
        "bgr",
        "Pictures are assumed to be BGR, as EVA's nodes send them. "
        f'If red looks blue, set {SETTING} = "rgb" and record into a new dataset; if not, set it to "bgr".',
    )


def _stated_order(raw: Path) -> ColorOrder | None:
    # Takes are read first: one that is saved meanwhile has by then put its order into the dataset.
    unsaved: list[ColorOrder] = []
    for folder in take_folders(raw):
        with suppress(EvaError):
            unsaved.append(Header.read(folder / HEADER).robot.color_order)
    with suppress(EvaError):
        stored: ColorOrder | None = Info.read(raw).fields.get(COLOR_ORDER)
        if stored in ("rgb", "bgr"):
            return stored
    return unsaved[0] if unsaved else None


def _has_recorded_takes(raw: Path) -> bool:
    """Whether this recorder wrote to it. EVA's own has always read its nodes as BGR."""
    try:
        return rows_mention(raw, f'"{TAKE_ID}"')
    except OSError:
        return False
