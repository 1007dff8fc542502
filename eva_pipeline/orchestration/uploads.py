"""The upload of one format to one destination."""

import time
from collections.abc import Iterator

import dagster as dg

from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.delivery.registry import DESTINATIONS, choose
from eva_pipeline.delivery.upload import upload, why_not_automatic
from eva_pipeline.export.pair import Pair
from eva_pipeline.orchestration import metadata, names
from eva_pipeline.orchestration.resources import Datasets, say_skipped
from eva_pipeline.settings import Settings


def upload_asset(name: str, to: str) -> dg.AssetsDefinition:
    key = names.upload_key(name, to)

    @dg.asset(
        key=key,
        ins={"pair": dg.AssetIn(names.verified_key(name))},
        partitions_def=names.DATASETS,
        group_name=f"{to}_uploads",
        kinds={to},
        description=f"The verified, accepted {name} subset, delivered to {DESTINATIONS[to].title}.",
        output_required=False,
    )
    def delivered(context: dg.AssetExecutionContext, lab: Datasets, pair: Pair) -> Iterator[object]:
        started, is_automatic = time.monotonic(), names.AUTOMATIC_TAG in context.run.tags
        with lab.step(context) as run:
            if reason := _why_skipped(pair, run.settings, to, is_automatic=is_automatic):
                say_skipped(context, reason)
                return
            delivery = upload(
                run.raw,
                name,
                run.settings,
                to=to,
                required=run.options.over(None, run.settings),
                read_back=run.options.read_back,
                once=is_automatic,
                progress=run.workers.progress,
            )
            yield dg.MaterializeResult(
                metadata=metadata.of_delivery(delivery) | metadata.of_time_since(started),
                data_version=dg.DataVersion(delivery.manifest_sha256),
            )

    return delivered


def _why_skipped(pair: Pair, settings: Settings, to: str, *, is_automatic: bool) -> str | None:
    try:
        choose(settings, to)
    except DeliveryError as error:
        return str(error)
    return why_not_automatic(pair, settings, to) if is_automatic else None
