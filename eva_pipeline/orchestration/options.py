"""A run's options. One that is not given is as the pair was made, or else as in the settings."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import dagster as dg
from pydantic import Field

from eva_pipeline.export.pair import Pair
from eva_pipeline.model.options import Compression, ExportOptions, ExportRequest
from eva_pipeline.settings import Settings

SWITCHES = ("deep", "skip_broken", "retime", "repair", "strict", "require_review", "keep_failures")
# These only say how a plan is written and verified.
NOT_OF_THE_PLAN = ("compression", "deep", "strict")


class Options(dg.ConfigurableResource["Options"]):
    """How to export and upload. An option left out is as in the last export, or else the settings."""

    deep: bool | None = Field(None, description="Decode and compare every frame, not a sample.")
    skip_broken: bool | None = Field(None, description="Leave unreadable episodes out, and list them.")
    skip_episodes: list[int] = Field([], description="Do that for these episodes alone.")
    compression: Literal["as_before", "default", "none", "jpeg", "jpeg_rgb"] = Field(
        "as_before", description="Of pictures inside an episode's file. aloha and rlds have JPEGs."
    )
    retime: bool | None = Field(
        None, description="Put times on the fps grid, as LeRobot's formats do by default."
    )
    repair: bool | None = Field(None, description="Mend what can be mended, in the export only.")
    strict: bool | None = Field(
        None, description="False publishes what LeRobot could not train on, unless pipeline.strict is set."
    )
    require_review: bool | None = Field(
        None,
        description="Reject what nobody has passed. pipeline.require_review cannot be switched off here.",
    )
    keep_failures: bool | None = Field(None, description="Accept failures, and mark each outcome.")
    state: str | None = Field(None, description="The column that aloha takes for the state.")
    action: str | None = Field(None, description="The column that aloha takes for the action.")
    columns: list[str] | None = Field(None, description="Plugins' columns, besides pipeline.columns.")
    read_back: bool = Field(False, description="Compare every remote file's SHA-256 before publishing.")

    def over(self, kept: ExportOptions | None, settings: Settings) -> ExportOptions:
        request = ExportRequest(
            **{name: getattr(self, name) for name in (*SWITCHES, "state", "action")},
            compression=None if self.compression == "as_before" else Compression(self.compression),
            skip_episodes=tuple(self.skip_episodes),
            columns=None if self.columns is None else tuple(self.columns),
        )
        return request.options(settings.run_options, kept)


def common_to(pairs: Iterable[Pair], settings: Settings) -> ExportOptions | None:
    """For the steps that several pairs share: they must not refuse what one of the pairs allows."""
    if not (each := list(filter(None, map(Pair.kept_options, pairs)))):
        return None
    retime = {options.retime for options in each}
    return replace(
        settings.run_options,
        retime=retime.pop() if len(retime) == 1 else None,
        repair=any(options.repair for options in each),
        require_review=all(options.require_review for options in each),
        keep_failures=all(options.keep_failures for options in each),
    )


def plan_differences(one: ExportOptions, other: ExportOptions) -> list[str]:
    """The options that differ, of those that decide a plan."""
    differing = (name for name, value in vars(one).items() if value != getattr(other, name))
    return [name for name in differing if name not in NOT_OF_THE_PLAN]
