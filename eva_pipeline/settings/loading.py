"""Finds and reads the settings file."""

import os
import shlex
import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from eva_pipeline.base import terminal
from eva_pipeline.base.documents import read_text
from eva_pipeline.base.errors import DatasetError, SettingsError
from eva_pipeline.model import hub
from eva_pipeline.model.layout import RAW, checked_name, is_dataset, key_file, raw_root
from eva_pipeline.model.plugins import Plugins
from eva_pipeline.settings.sections import Settings

Model = TypeVar("Model", bound=BaseModel)

CONFIG_VARIABLE = "EVA_CONFIG"
DEFAULT_FILE = "eva.toml"


def load_settings(config: Path | str | None = None) -> Settings:
    """From the file given, else `$EVA_CONFIG`, else `./eva.toml`. Only that last may be missing."""
    chosen = config or os.environ.get(CONFIG_VARIABLE)
    path = Path(os.path.abspath(Path(chosen or DEFAULT_FILE).expanduser()))  # noqa: PTH100
    settings = read_toml(Settings, path, may_be_missing=not chosen)
    settings._file = path
    if plugins := settings.pipeline.plugins:
        _refuse_a_datasets_files([path, *plugins])
        inspection = settings.inspection.with_plugins(Plugins.read(plugins))
        return settings.model_copy(update={"inspection": inspection})
    return settings


def _refuse_a_datasets_files(files: list[Path]) -> None:
    """Whoever made a dataset must not get to run code on the machine of whoever opens it."""
    for file in [*files, *map(Path.resolve, files)]:
        beside = [file.parent] if is_dataset(file.parent / RAW) else []
        for folder in [*beside, *(each for each in file.parents if key_file(each).is_file())]:
            raise SettingsError(
                f"{file} lies in the dataset {folder}, so it may have come with it, and no plugin is run.\n"
                "If you trust the settings and their plugins, move them out of that folder."
            )


def read_toml(model: type[Model], path: Path, *, may_be_missing: bool = False) -> Model:
    try:
        values = {} if may_be_missing and not path.exists() else tomllib.loads(read_text(path))
        return model.model_validate(values, context={"folder": path.parent})
    except DatasetError as error:
        raise SettingsError(str(error)) from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise SettingsError("\n".join(f"{path}: {fault}" for fault in faults_of(error))) from None


def faults_of(error: ValidationError) -> list[str]:
    """Values are left out: a mistyped key may be a password's."""
    return [
        f"{'.'.join(map(str, fault['loc'])) or 'top level'}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in error.errors()
    ]


def find_raw(raw: str, config: Path | None = None) -> Path:
    """The dataset at a path or an address, or with that name under `log_dir`. A path needs no settings."""
    if hub.is_address(raw):
        with terminal.progress_bars() as progress:
            return hub.locate(raw, progress)
    path = Path(raw).expanduser()
    if is_dataset(path) or (path / "raw").is_dir():
        return raw_root(path)
    if os.sep in raw:
        from eva_pipeline.formats.foreign.survey import is_foreign

        if is_foreign(path):
            command = f"eva-pipeline import {shlex.quote(raw)} RAW"
            raise DatasetError(f"{raw} is no LeRobot dataset. Make one of it with: {command}")
        return raw_root(path)
    settings = load_settings(config)
    if not settings.raw(raw).exists():
        known = ", ".join(settings.datasets()) or "none"
        raise DatasetError(
            f"{raw} is neither a dataset's path nor a name under {settings.log_dir} (there: {known})."
        )
    return raw_root(settings.raw(raw))


def new_dataset_folder(name: str, config: Path | None = None) -> Path:
    """A path as it is, and a bare name under `log_dir` if there is a settings file."""
    if os.sep not in name and (settings := load_settings(config)).file.exists():
        return settings.log_dir / checked_name(name)
    return Path(name).expanduser()
