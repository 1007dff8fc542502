"""The schedule that looks everything over."""

import os
import re
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import dagster as dg
from tzlocal import get_localzone_name

from eva_pipeline.base.errors import SettingsError
from eva_pipeline.orchestration import names
from eva_pipeline.orchestration.definition_settings import DefinitionSettings
from eva_pipeline.orchestration.partitions import usable_datasets
from eva_pipeline.orchestration.pending_work import PendingWork
from eva_pipeline.settings import load_settings

DAY_SEC = 86_400
# A TZ that spells its offset out, as CST-8 does, or that is empty, which means UTC.
TZ_RULE = re.compile(r"([A-Za-z]{3,}|<[\w+-]+>)[+-]?\d|$")


def nightly_schedule(defined: DefinitionSettings) -> dg.ScheduleDefinition:
    @dg.schedule(
        name="look_everything_over",
        job_name=names.JOB,
        cron_schedule=defined.cron,
        execution_timezone=_time_zone(),
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Exports what is stale, retries what failed, and verifies what is published.",
    )
    def look_everything_over(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        settings = load_settings(defined.settings_file)
        datasets, notes = usable_datasets(settings)
        for note in notes + defined.notes_on(settings):
            context.log.warning(note)
        uploads = defined.automatic_uploads(settings)
        context.instance.add_dynamic_partitions(names.PARTITIONS, datasets)
        for dataset in datasets:
            if work := PendingWork.of(settings.raw(dataset), settings, uploads, context.log, thorough=True):
                yield work.request(dataset, dataset)

    return look_everything_over


def _time_zone() -> str:
    """A name for the machine's time zone, since Dagster takes nothing else and TZ need not be one."""
    setting = os.environ.get("TZ", "").removeprefix(":")
    candidates = [setting]
    # The system takes a mistyped name for UTC, so for one of those its clock proves nothing.
    if TZ_RULE.match(setting) or Path(setting).is_file():
        hours_west = -time.localtime().tm_gmtoff // 3600
        candidates += [get_localzone_name(), f"Etc/GMT{hours_west:+d}"]
    for name in candidates:
        if name and _keeps_local_time(name):
            return name
    zone = f"TZ={setting}" if setting else "this machine's time zone"
    raise SettingsError(f"pipeline.schedule cannot follow {zone}. Set TZ to a name such as Asia/Shanghai.")


def _keeps_local_time(name: str) -> bool:
    """Whether a zone agrees with this machine's clock on every day of the coming year."""
    try:
        zone = ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
    moments = (datetime.fromtimestamp(time.time() + day * DAY_SEC, zone) for day in range(366))
    return all(moment.utcoffset() == moment.astimezone().utcoffset() for moment in moments)
