"""The settings as a whole. Key names follow EVA's."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, model_validator

from eva_pipeline.formats.registry import format_names
from eva_pipeline.model import layout
from eva_pipeline.model.options import Compression, ExportOptions
from eva_pipeline.model.properties import Value, checked_properties
from eva_pipeline.settings.inspection import Inspection
from eva_pipeline.settings.robot import Robot
from eva_pipeline.settings.section import LocalPath, Port, Section, checked_by
from eva_pipeline.settings.storage import Storage


class Task(Section):
    prompt: str
    target: int | None = Field(None, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _bare_prompt(cls, value: Any) -> Any:
        return {"prompt": value} if isinstance(value, str) else value


def _by_folder_name(tasks: dict[str, list[Task]]) -> dict[str, list[Task]]:
    return {layout.checked_name(name): prompts for name, prompts in tasks.items()}


class Collection(Section):
    tasks: Annotated[dict[str, list[Task]], checked_by(_by_folder_name)] = {}
    properties: Annotated[dict[str, Value], checked_by(checked_properties)] = {}
    """Of every take that is recorded."""
    storage: Storage = Field(default_factory=Storage)
    robot: Robot = Field(default_factory=Robot, alias="schema")


class Transport(Section):
    sub_endpoint: str = "tcp://127.0.0.1:5555"
    pub_endpoint: str = "tcp://127.0.0.1:5556"
    arm_teleop: bool = Field(False, strict=True)


class Recorder(Section):
    port: Port = 5760
    backlog_memory_mb: float = Field(150, ge=0)
    min_free_gb: float = Field(2, ge=0)


class Pipeline(Section):
    formats: Annotated[list[str], checked_by(format_names)] = ["lerobot_v3"]
    schedule: str = "0 2 * * *"
    auto_upload: bool = False
    quiet_sec: float = Field(60, ge=0)
    poll_sec: int = Field(15, ge=1)
    scheduler: str | None = None
    apply_inspection: bool = True
    deep: bool = False
    skip_broken: bool = False
    compression: Compression = Compression.DEFAULT
    strict: bool | None = None
    require_review: bool = False
    plugins: list[LocalPath] = []
    columns: list[str] = []
    dagster_port: Port = 3000
    console_port: Port = 3001


class Settings(Section):
    collection: Collection = Field(default_factory=Collection)
    transport: Transport = Field(default_factory=Transport)
    recorder: Recorder = Field(default_factory=Recorder)
    pipeline: Pipeline = Field(default_factory=Pipeline)
    inspection: Inspection = Field(default_factory=Inspection)
    _file: Path = Path("eva.toml")

    @property
    def file(self) -> Path:
        """Where the settings come from, or would if the file were there."""
        return self._file.absolute()

    @property
    def log_dir(self) -> Path:
        return self.collection.storage.log_dir or self.file.parent / "work_dirs" / self.file.stem

    @property
    def export_options(self) -> ExportOptions:
        return ExportOptions(
            strict=self.pipeline.strict,
            require_review=self.pipeline.require_review,
            state=self.inspection.state,
            action=self.inspection.action,
            columns=tuple(self.pipeline.columns),
            plugins=self.inspection.plugins,
        )

    @property
    def run_options(self) -> ExportOptions:
        """Those of Dagster's runs."""
        own = self.pipeline
        return replace(
            self.export_options, deep=own.deep, skip_broken=own.skip_broken, compression=own.compression
        )

    def raw(self, dataset: str) -> Path:
        """Where the dataset of that name is: in its folder's `raw/`, unless the folder is one itself."""
        folder = self.log_dir / layout.checked_name(dataset)
        return folder if layout.is_dataset(folder) else folder / layout.RAW

    def datasets(self) -> list[str]:
        """The names of the datasets under `log_dir`."""
        folders = self.log_dir.glob("[!.]*")
        return sorted(
            each.name for each in folders if layout.is_dataset(each) or layout.is_dataset(each / layout.RAW)
        )
