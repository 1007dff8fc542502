"""The settings file: its sections, and how it is found and read."""

from eva_pipeline.settings.loading import CONFIG_VARIABLE, find_raw, load_settings
from eva_pipeline.settings.sections import Settings

__all__ = ["CONFIG_VARIABLE", "Settings", "find_raw", "load_settings"]
