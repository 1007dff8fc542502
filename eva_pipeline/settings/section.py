"""What all sections of the settings have in common."""

from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from eva_pipeline.base.errors import SettingsError
from eva_pipeline.model.layout import CONTROL_CHARACTER


def _from_settings_folder(path: Path, info: ValidationInfo) -> Path:
    if CONTROL_CHARACTER.search(str(path)):
        raise ValueError("has a control character; write a backslash as \\\\, or use /")
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError("starts with the home folder of a user who does not exist") from None


def checked_by(check: Callable[[Any], object]) -> AfterValidator:
    """A rule that commands apply too. Pydantic names the key only for a `ValueError`."""

    def validate(value: object) -> object:
        try:
            return check(value)
        except SettingsError as error:
            raise ValueError(str(error)) from None

    return AfterValidator(validate)


LocalPath = Annotated[Path, AfterValidator(_from_settings_folder)]
Port = Annotated[int, Field(ge=1, le=65535)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values:
            if key not in known:
                nearest = get_close_matches(key.lower(), known, n=1)
                hint = f"Did you mean {nearest[0]}?" if nearest else f"The keys are {', '.join(known)}."
                raise ValueError(f"there is no key {key!r}. {hint}")
        # EVA's files leave a setting at its default by writing "".
        return {key: value for key, value in values.items() if value != ""}
