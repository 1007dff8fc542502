"""`[inspection]`: where the robot's signals are, and the thresholds. Angles are in radians."""

from typing import Self

from pydantic import PositiveFloat

from eva_pipeline.model.plugins import NO_PLUGINS, Plugins
from eva_pipeline.settings.section import Section


class Inspection(Section):
    state: str | None = None
    action: str | None = None
    grippers: list[str] | None = None
    wrist_cameras: dict[str, str] | None = None
    """For each, what its arm's joint names contain."""
    degrees: bool | None = None

    movement: PositiveFloat = 0.1
    idle_speed: PositiveFloat = 0.05
    idle_sec: PositiveFloat = 2
    gap_sec: PositiveFloat = 0.4
    spike: PositiveFloat = 0.5
    chatter_hz: PositiveFloat = 3
    frozen_sec: PositiveFloat = 0.5
    lag_sec: PositiveFloat = 0.5
    black_level: PositiveFloat = 24
    stutter_share: PositiveFloat = 0.2
    swap_ratio: PositiveFloat = 2
    length_ratio: PositiveFloat = 2.5

    _plugins: Plugins = NO_PLUGINS

    @property
    def plugins(self) -> Plugins:
        """Those of `pipeline.plugins`."""
        return self._plugins

    def with_plugins(self, plugins: Plugins) -> Self:
        copy = self.model_copy()
        copy._plugins = plugins
        return copy
