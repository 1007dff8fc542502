"""A run's options. One that is not given is as the pair was made, or else as in the settings."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import dagster as dg
from pydantic import Field

from eva_pipeline.export.pair import Pair
from eva_pipeline.model.options import Compression, ExportOptions
from eva_pipeline.settings import Settings

LENIENT = ("skip_broken", "retime", "repair")
DEMANDING = ("strict", "require_review")
SWITCHES = ("deep", *LENIENT, *DEMANDING)


class Options(dg.ConfigurableResource["Options"]):
    """How to export and upload. An option left out is as in the last export, or else the settings."""

    deep: bool | None = Field(None, description="Decode and compare every frame, not a sample.")
    skip_broken: bool | None = Field(None, description="Leave unreadable episodes out, and list them.")
    compression: Literal["as_before", "default", "none", "jpeg"] = Field(
        "as_before", description="Of pictures in hdf5, mcap and aloha. Only aloha has jpeg."
    )
    retime: bool | None = Field(None, description="Put timestamps and frames on the fps grid.")
    repair: bool | None = Field(None, description="Mend what can be mended, in the export only.")
    strict: bool | None = Field(
        None,
        description="Refuse what LeRobot could not train on. pipeline.strict cannot be switched off here.",
    )
    require_review: bool | None = Field(
        None,
        description="Reject what nobody has passed. pipeline.require_review cannot be switched off here.",
    )
    state: str | None = Field(None, description="The column that aloha takes for the state.")
    action: str | None = Field(None, description="The column that aloha takes for the action.")
    read_back: bool = Field(False, description="Compare every remote file's SHA-256 before publishing.")

    def over(self, kept: ExportOptions | None, settings: Settings) -> ExportOptions:
        """A switch that is not given is on if it was before, or if the settings have it on."""
        defaults = settings.export_options
        kept = kept or defaults
        switches = {name: getattr(kept, name) or getattr(defaults, name) for name in SWITCHES}
        switches |= {name: getattr(self, name) for name in SWITCHES if getattr(self, name) is not None}
        compression = kept.compression if self.compression == "as_before" else Compression(self.compression)
        state, action = (
            self.state or defaults.state or kept.state,
            self.action or defaults.action or kept.action,
        )
        return replace(
            kept, compression=compression, state=state, action=action, **switches
        ).with_requirements(defaults)


def made_with(pair: Pair) -> ExportOptions | None:
    record = pair.record()
    return record.made_with if record else None


def common_to(pairs: Iterable[Pair], settings: Settings) -> ExportOptions | None:
    """For the steps that several pairs share: they must not refuse what one of the pairs allows."""
    each = list(filter(None, map(made_with, pairs)))
    if not each:
        return None
    switches = {name: [getattr(options, name) for options in each] for name in SWITCHES}
    return replace(
        settings.export_options,
        **{name: any(switches[name]) for name in LENIENT},  # type: ignore[arg-type]
        **{name: all(switches[name]) for name in DEMANDING},  # type: ignore[arg-type]
    )


def plan_differences(one: ExportOptions, other: ExportOptions) -> list[str]:
    """The options that differ, of those that decide a plan."""
    return [name for name in (*LENIENT, *DEMANDING) if getattr(one, name) != getattr(other, name)]
