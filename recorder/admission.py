"""Decides whether a take may start, and describes it if so."""

import shutil
from datetime import UTC, datetime
from fractions import Fraction
from io import BytesIO
from uuid import uuid4

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.model.properties import checked_properties
from eva_pipeline.settings import Settings
from recorder.colors import colors_of
from recorder.errors import RecorderError
from recorder.header import Header
from recorder.saving import require_fit
from recorder.watch import Watch

MAX_PROMPT_CHARACTERS = 10_000


def choose_prompt(settings: Settings, dataset: str, task: str | None) -> str:
    """The prompt given, or the dataset's first. A dataset that the settings lack needs one given."""
    tasks = settings.collection.tasks
    if task is None and not tasks.get(dataset):
        known = ", ".join(tasks) or "none"
        raise RecorderError(
            f"collection.tasks has no dataset {dataset!r} (it has: {known}). Add it, or give --task."
        )
    prompt = tasks[dataset][0].prompt if task is None else task
    if not prompt.strip() or len(prompt) > MAX_PROMPT_CHARACTERS:
        raise RecorderError(f"A prompt must have from 1 to {MAX_PROMPT_CHARACTERS:,} characters.")
    return prompt


def admit(settings: Settings, watch: Watch, dataset: str, prompt: str, properties: Row) -> Header:
    storage, robot, raw = settings.collection.storage, settings.collection.robot, settings.raw(dataset)
    if watch.is_silent:
        raise RecorderError(f"The robot is silent: nothing comes from {settings.transport.sub_endpoint}.")
    if problems := list(watch.problems(about_to_arm=settings.transport.arm_teleop)):
        raise RecorderError(f"The robot is not ready: {'; '.join(problems)}.")
    folder = next(folder for folder in raw.parents if folder.exists())
    if (free := shutil.disk_usage(folder).free) < settings.recorder.min_free_gb * 1e9:
        raise RecorderError(
            f"The disk is nearly full: {wording.size(free)} is free at {folder}, below recorder.min_free_gb."
        )
    colors = colors_of(settings, dataset)
    if colors.is_contradicted:
        raise RecorderError(colors.warning)
    pictures = {camera: watch.picture(camera) for camera in robot.cameras}
    header = Header(
        id=uuid4().hex,
        dataset=dataset,
        task=prompt,
        started_at=datetime.now(UTC),
        fps=storage.fps,
        robot=robot.model_copy(update={"color_order": colors.order}),
        video=storage.video,
        shapes={camera: picture.shape for camera, picture in pictures.items()},
        properties=checked_properties(settings.collection.properties | properties),
    )
    for picture, camera in {p.shape: (p, camera) for camera, p in pictures.items()}.values():
        try:
            header.video.encoding.write(BytesIO(), [picture], Fraction(round(header.fps)))
        except DatasetError as error:
            raise RecorderError(f"{camera}: {error}. See [collection.storage.video].") from error
    require_fit(header, raw)
    return header
