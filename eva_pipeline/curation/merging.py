"""Writes a new mix's definition, once its sources are known to fit together."""

import os
from collections.abc import Sequence
from pathlib import Path

import tomlkit
from pydantic import ValidationError

from eva_pipeline.base.durable import replace_file
from eva_pipeline.base.errors import DatasetError, SettingsError
from eva_pipeline.catalog.snapshot import read_mix
from eva_pipeline.model import hub, layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.source import Source
from eva_pipeline.settings.loading import faults_of
from eva_pipeline.settings.mix import MixDefinition

HOW_TO_SETTLE = "merge takes these as --alike, --convert and --robot-type."


def merge(target: Path, sources: Sequence[Path], **settings: object) -> Source:
    """`settings` are the other keys of `mix.toml`. Those that are empty are left out."""
    target, roots = Path(os.path.abspath(target.expanduser())), list(map(layout.raw_root, sources))  # noqa: PTH100
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        remedy = f"Edit its {layout.MIX}." if layout.is_mix(target) else "A mix needs a folder of its own."
        raise DatasetError(f"{target} exists already. {remedy}")
    if any(target.resolve().is_relative_to(root.resolve()) for root in roots):
        raise DatasetError(f"{target} is inside one of the sources, which a mix leaves alone.")
    # A source keeps the name that it was given by, even where that is a link.
    paths = [
        hub.address_of(root) or os.path.relpath(root.parent.resolve() / root.name, target.resolve())
        for root in roots
    ]
    document = {"format_version": 2, "sources": paths} | {
        key: value for key, value in settings.items() if value not in (None, [], {}) and value is not False
    }
    try:
        mix = MixDefinition.model_validate(document)
    except ValidationError as error:
        raise SettingsError("\n".join(faults_of(error))) from None
    source = read_mix(target, mix)
    for finding in (each for each in source.irregularities if each.code is Code.INVALID_QUERY):
        raise SettingsError(f"{finding.detail}.")
    if mix.where and not source.episodes and not source.irregularities:
        raise SettingsError(f"No episode of the sources has {mix.where}. The mix was not made.")
    if differences := list(source.differences()):
        raise SettingsError(
            "\n".join(["The mix was not made:", *(f"  {each}" for each in differences), HOW_TO_SETTLE])
        )
    replace_file(target / layout.MIX, tomlkit.dumps(document).encode())
    return source
