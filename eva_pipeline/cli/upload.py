"""`upload`."""

import gc
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.base.errors import SettingsError
from eva_pipeline.cli import options
from eva_pipeline.delivery.registry import DESTINATIONS, destination_name

if TYPE_CHECKING:
    from eva_pipeline.delivery.ledger import Delivery


def _known(text: str | None) -> str | None:
    try:
        return None if text is None else destination_name(text)
    except SettingsError as error:
        raise typer.BadParameter(str(error), param_hint="--to") from None


def _start_quickly() -> None:
    """Imports are a quarter of a first upload's time on a fast link."""
    gc.set_threshold(50_000)  # They make many objects, and no garbage.
    # paramiko wants it only to read ssh's configuration, which we leave to ssh.
    sys.modules["invoke"] = None  # type: ignore[assignment]


def upload(
    raw: options.Raw,
    formats: options.Format = None,
    tag: options.Tag = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="|".join(DESTINATIONS),
            callback=_known,
            help="By default sftp, or the only one that has settings.",
        ),
    ] = None,
    read_back: Annotated[
        bool, typer.Option("--read-back", help="Compare every remote file's SHA-256 before publishing.")
    ] = False,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Deliver the verified, accepted subset over SFTP, to S3 or to the Hugging Face Hub."""
    _start_quickly()
    from eva_pipeline.delivery.upload import upload
    from eva_pipeline.settings import find_raw, load_settings

    root, settings, results = find_raw(raw, config), load_settings(config), {}
    for name in formats or settings.pipeline.formats:
        with terminal.progress_bars() as progress:
            delivery = upload(root, name, settings, to=to, tag=tag, read_back=read_back, progress=progress)
        results[name] = delivery.to_json()
        if not as_json:
            _show(delivery)
    if as_json:
        options.say_json_by_format(results)


def _show(delivery: "Delivery") -> None:
    episodes = wording.count(len(delivery.source_episode_indices), "episode")
    checked = "sizes and SHA-256 checked" if delivery.read_back else "sizes checked"
    terminal.say(
        f"Delivered {episodes} of version {delivery.version} "
        f"({delivery.files} files, {wording.size(delivery.size_bytes)}, {checked})."
    )
    sent, reused = wording.size(delivery.bytes_sent or 0), wording.size(delivery.bytes_reused)
    terminal.say(f"Sent {sent}, and reused {reused} that the server had.")
    terminal.say(f"{delivery.server} {delivery.remote_path}")
    if delivery.destination == "sftp" and delivery.target != delivery.name:
        terminal.say(f"{delivery.name} was there already, and is untouched.")
    if delivery.latest_is_text:
        terminal.say(f"Train from the folder named in {delivery.latest_path}")
    elif delivery.destination == "hub":
        commit = delivery.remote_path.rpartition("@")[2]
        terminal.say(f"Train with --dataset.repo_id={delivery.name} --dataset.revision={commit}")
    else:
        terminal.say(f"Train from {delivery.train_from}")
