"""Where the assets' values are kept between steps, and between runs."""

import pickle
from functools import cache
from pathlib import Path

import dagster as dg
from pydantic import Field

from eva_pipeline.base.durable import replace_file
from eva_pipeline.base.errors import ExportError
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.export.exporting import Export
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.record import RECORD, Record
from eva_pipeline.export.verify.report import REPORT, Report
from eva_pipeline.model import layout
from eva_pipeline.orchestration import names
from eva_pipeline.orchestration.resources import refusals_as_failures
from eva_pipeline.settings import load_settings


class Snapshots(dg.ConfigurableIOManager):
    """Keeps each dataset's latest snapshot and plan in Dagster's own storage.

    That is not beside the dataset, where a pickle could have come from anyone, with a copy.
    """

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        replace_file(self._path(context), _code_stamp() + pickle.dumps(obj))

    def load_input(self, context: dg.InputContext) -> object:
        """None if nothing is stored that this installation wrote."""
        path, stamp = self._path(context), _code_stamp()
        content = path.read_bytes() if path.exists() else b""
        return pickle.loads(content.removeprefix(stamp)) if content.startswith(stamp) else None

    def _path(self, context: dg.InputContext | dg.OutputContext) -> Path:
        with refusals_as_failures():
            dataset = layout.checked_name(context.asset_partition_key)
        instance = self.get_resource_context().instance
        assert instance is not None
        return Path(instance.storage_directory(), "snapshots", *context.asset_key.path, dataset)


class Pairs(dg.ConfigurableIOManager):
    """A pair is kept in its own place beside the dataset, and is read from there each time."""

    settings_file: str = Field(description="Empty for the defaults.")

    def handle_output(self, context: dg.OutputContext, obj: Export) -> None:
        """It is published already, since only the step that planned it can plan again."""
        context.add_output_metadata({"path": dg.MetadataValue.path(obj.path)})

    def load_input(self, context: dg.InputContext) -> Pair | Export | dict[str, Pair | Export]:
        """An asset that has no partitions gets every dataset's, by name."""
        if context.has_partition_key:
            return self._load(context, context.asset_partition_key)
        return {dataset: self._load(context, dataset) for dataset in context.asset_partition_keys}

    def _load(self, context: dg.InputContext, dataset: str) -> Pair | Export:
        with refusals_as_failures():
            raw = layout.raw_root(load_settings(self.settings_file).raw(dataset))
            pair = Pair(raw, names.format_of(context.asset_key))
            # Verification and the gate ask for the bare pair, and judge it themselves.
            return pair if context.dagster_type.typing_type is Pair else _usable(pair)


def _usable(pair: Pair) -> Export:
    pair.require()
    with pair.held():
        export = Export(pair, Record.read(pair.path / RECORD), Report.read(pair.path / REPORT))
    if faults := export.report.faults[:1] or export.contradictions():
        again = f"Materialize {names.export_key(pair.format).to_user_string()} again."
        raise ExportError(f"Refusing to load {pair.label}: {'; '.join(faults)}. {again}")
    return export


@cache
def _code_stamp() -> bytes:
    """A pickle of other classes than today's may load, and lack a field."""
    modules = sorted(Path(__file__).parents[1].rglob("*.py"))
    return value_sha256([module.stat().st_mtime_ns for module in modules]).encode()
