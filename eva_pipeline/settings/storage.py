"""`[collection.storage]`: where datasets are kept, how video is encoded, and where they are delivered."""

from typing import TYPE_CHECKING

from pydantic import Field

from eva_pipeline.settings.hub import Hub
from eva_pipeline.settings.s3 import S3
from eva_pipeline.settings.section import LocalPath, Section
from eva_pipeline.settings.sftp import Sftp

if TYPE_CHECKING:
    from eva_pipeline.media.encoding import Encoding


class Video(Section):
    codec: str = "libx264"
    pix_fmt: str = "yuv420p"
    crf: int = Field(23, ge=0, le=63)
    preset: str = "ultrafast"
    b_frames: int = Field(0, ge=0, le=16)
    # Training reads frames at random, so every frame is near a keyframe, as in LeRobot's own datasets.
    keyframe_interval: int = Field(2, ge=1)
    index_at_front: bool = True

    @property
    def encoding(self) -> "Encoding":
        from eva_pipeline.media.encoding import Encoding  # Every command reads settings, and few need PyAV.

        values = {"crf": self.crf, "preset": self.preset, "bf": self.b_frames, "g": self.keyframe_interval}
        return Encoding(self.codec, self.pix_fmt, {name: str(value) for name, value in values.items()})


class Storage(Section):
    log_dir: LocalPath | None = None
    fps: float = Field(30, gt=1, le=1000)
    video: Video = Field(default_factory=Video)
    sftp: Sftp | None = None
    s3: S3 | None = None
    hub: Hub | None = None
