"""The list of destinations, and the only place that names one. Their libraries load on first use."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from eva_pipeline.base.errors import DeliveryError, SettingsError, needing_extra

if TYPE_CHECKING:
    from eva_pipeline.delivery.destination import Destination
    from eva_pipeline.export.pair import Pair
    from eva_pipeline.settings import Settings


@dataclass(frozen=True)
class DestinationSpec:
    title: str
    """Its name for people."""
    implementation: str
    """As `module:Class` in `destinations`. The class takes its section of the settings, and the pair."""
    required_keys: str
    formats: tuple[str, ...] | None = None
    """Those that it takes, if not all."""

    def takes(self, format: str) -> bool:
        return self.formats is None or format in self.formats


DESTINATIONS = {
    "sftp": DestinationSpec("SFTP", "sftp.server:Server", "host and remote_dir"),
    "s3": DestinationSpec("S3", "s3.bucket:Bucket", "bucket"),
    "hub": DestinationSpec(
        "Hugging Face Hub", "hub.repository:Repository", "repo_id", ("lerobot_v21", "lerobot_v3")
    ),
}
"""A key is also the destination's section under `[collection.storage]`, and its extra if it has one."""
DEFAULT = "sftp"


def configured(settings: "Settings", format: str | None = None) -> list[str]:
    """The destinations that have settings, and that take the format if one is given."""
    return [
        name
        for name, entry in DESTINATIONS.items()
        if getattr(settings.collection.storage, name) and (format is None or entry.takes(format))
    ]


def destination_name(text: str) -> str:
    if (name := text.strip().lower()) not in DESTINATIONS:
        raise SettingsError(f"{text!r} is not a destination. They are {', '.join(DESTINATIONS)}.")
    return name


def choose(settings: "Settings", to: str | None = None) -> str:
    """The destination that was asked for, else SFTP, else the only one. It must have settings."""
    names = configured(settings)
    if to is None and names and DEFAULT not in names:
        if len(names) > 1:
            raise DeliveryError(f"There are settings for {' and '.join(names)}. Choose one with --to.")
        return names[0]
    name = DEFAULT if to is None else destination_name(to)
    if name not in names:
        raise DeliveryError(
            f"There are no {DESTINATIONS[name].title} settings. "
            f"Give {DESTINATIONS[name].required_keys} under [collection.storage.{name}] in {settings.file}."
        )
    return name


def load_destination(pair: "Pair", settings: "Settings", to: str | None = None) -> "Destination":
    name = choose(settings, to)
    entry = DESTINATIONS[name]
    if not entry.takes(pair.format):
        raise SettingsError(
            f"The {entry.title} takes only {' and '.join(entry.formats or ())}, not {pair.format}."
        )
    with needing_extra("" if name == DEFAULT else name, f"--to {name}"):
        implementation = resolve_name(f"{__package__}.destinations.{entry.implementation}")
    destination: Destination = implementation(getattr(settings.collection.storage, name), pair)
    return destination
