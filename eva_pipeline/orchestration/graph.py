"""Puts the assets, checks, jobs, sensors, schedule and resources together."""

from dataclasses import replace

import dagster as dg

from eva_pipeline.base.errors import SettingsError
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.orchestration import lanes, names
from eva_pipeline.orchestration.after_failure import failure_sensor
from eva_pipeline.orchestration.checks import checklist
from eva_pipeline.orchestration.definition_settings import DefinitionSettings
from eva_pipeline.orchestration.io_managers import Pairs, Snapshots
from eva_pipeline.orchestration.options import Options
from eva_pipeline.orchestration.resources import Cluster, Datasets
from eva_pipeline.orchestration.schedules import nightly_schedule
from eva_pipeline.orchestration.sensors import dataset_sensor
from eva_pipeline.orchestration.source_assets import quality_split, validated_raw
from eva_pipeline.orchestration.uploads import upload_asset
from eva_pipeline.settings import Settings, load_settings


def load_definitions() -> dg.Definitions:
    """Under `up`, they keep the assets that it started with, even while the settings are broken.

    Every run loads them anew. One that could not would be "marked as failed from outside", with no cause.
    """
    started_with = DefinitionSettings.started_with()
    if started_with is None:
        return build_definitions(load_settings())
    try:
        now = DefinitionSettings.of(load_settings())
        destinations = list(dict.fromkeys(started_with.destinations + now.destinations))
        formats = list(dict.fromkeys(started_with.formats + now.formats))
        auto_upload = started_with.auto_upload or now.auto_upload
        return _definitions(replace(now, destinations=destinations, formats=formats, auto_upload=auto_upload))
    except SettingsError:
        return _definitions(started_with)


def build_definitions(settings: Settings) -> dg.Definitions:
    return _definitions(DefinitionSettings.of(settings))


def _definitions(defined: DefinitionSettings) -> dg.Definitions:
    settings_file = defined.settings_file
    try:
        schedule = nightly_schedule(defined)
    except dg.DagsterInvalidDefinitionError as error:
        raise SettingsError(
            f"{settings_file}: pipeline.schedule is not a cron line such as '0 2 * * *'."
        ) from error
    factories = (lanes.export_asset, lanes.verified_asset)
    assets = [validated_raw, quality_split, *(make(name) for name in FORMATS for make in factories)]
    assets += [upload_asset(name, to) for name, to in names.uploads(defined.destinations)]
    checks = [checklist(name) for name in FORMATS]
    # The assets are named, so that a user's own, merged with these, do not join the job.
    jobs = [
        dg.define_asset_job(
            names.USUAL_JOB,
            dg.AssetSelection.assets(*_usual_assets(defined)),
            description="From raw episodes to verified exports of pipeline.formats.",
        ),
        dg.define_asset_job(names.JOB, assets, description="Any of the formats, to any of the destinations."),
        dg.define_asset_job(
            names.RESTATING_JOB,
            dg.AssetSelection.checks(*checks),
            description="Shows each export's saved verification, and whether it is current.",
        ),
    ]
    options, cluster = Options.configure_at_launch(), Cluster.configure_at_launch()
    return dg.Definitions(
        assets=assets,
        asset_checks=checks,
        jobs=jobs,
        sensors=[dataset_sensor(defined), failure_sensor(defined, jobs)],
        schedules=[schedule],
        resources={
            "lab": Datasets(settings_file=settings_file, options=options, cluster=cluster),
            "options": options,
            "cluster": cluster,
            "snapshots": Snapshots(),
            "pairs": Pairs(settings_file=settings_file),
        },
        # A process for each step would cost 2.7 s a step. Episodes are what runs in parallel.
        executor=dg.in_process_executor,
    )


def _usual_assets(defined: DefinitionSettings) -> list[dg.AssetKey]:
    """A job's page calls a dataset missing until it has all of the job's assets."""
    uploads = names.uploads(defined.destinations) if defined.auto_upload else []
    usual = [(name, to) for name, to in uploads if name in defined.formats]
    return names.selection(export=defined.formats, upload=usual)
