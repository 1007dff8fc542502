"""Words a remedy for someone who reads it in Dagster, where there is no command line."""

import re

from eva_pipeline.delivery.registry import DESTINATIONS
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.orchestration import names
from eva_pipeline.orchestration.options import SWITCHES

RUN_OPTIONS = {
    **{name.replace("_", "-"): f"options.{name}" for name in (*SWITCHES, "compression", "read_back")},
    "workers": "cluster.workers",
    "scheduler": "cluster.scheduler",
}
# A flag of `import` stays, with its command: no run does that.
FLAG = re.compile(
    rf"(?<![\w/=-])(?:(?P<kept>import(?: --[a-z-]+)+)"
    rf"|(?:eva-pipeline )?(?:export |verify |upload )?--(?P<flag>{'|'.join(RUN_OPTIONS)})(?![\w/-]))"
)
EXPORT_COMMAND = re.compile(rf"Run: eva-pipeline export .+ --format ({'|'.join(FORMATS)})$", re.MULTILINE)
PHRASES = {
    "Run eva-pipeline verify.": "Materialize verified_export.",
    "run the command again": "materialize it again",
    "--no-strict publishes": "With the run option options.strict set to false, it publishes",
    "Export or import with --": "Export with --",
    **{f"--to {to} needs": f"{to}_upload needs" for to in DESTINATIONS},
}


def for_dagster(message: object) -> str:
    text = EXPORT_COMMAND.sub(
        lambda found: f"Materialize {names.export_key(found[1]).path[0]}.", str(message)
    )
    for written, meant in PHRASES.items():
        text = text.replace(written, meant)
    text = FLAG.sub(lambda found: found["kept"] or f"the run option {RUN_OPTIONS[found['flag']]}", text)
    return re.sub(r"(^|[.:] |\n)the run option", r"\1The run option", text)
