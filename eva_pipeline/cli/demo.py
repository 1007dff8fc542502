"""`demo`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from eva_pipeline.base import terminal
from eva_pipeline.base.errors import EvaError
from eva_pipeline.cli.up import serve_all


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the demo's files go.")] = Path(
        "eva-demo"
    ),
    serve: Annotated[bool, typer.Option("--serve", help="Then open Dagster and the console on it.")] = False,
) -> None:
    """Record a simulated robot, review the takes, and export them through Dagster."""
    from eva_pipeline.api import export_dataset
    from eva_pipeline.catalog.decisions.changes import as_typed
    from eva_pipeline.catalog.snapshot import read_raw
    from eva_pipeline.demo import DATASET, MIX, mix, prepare, record
    from eva_pipeline.model.split import reasons, subset_of
    from eva_pipeline.orchestration.instance import run_job

    settings = prepare(folder)
    if not (settings.raw(DATASET) / "meta").exists():
        terminal.warn("Recording six takes from the simulated robot...")
        record(settings)
    terminal.warn("Running the Dagster job: validate, split, export four formats, verify...")
    result = run_job(settings, DATASET)
    if not result.success:
        errors = (event.step_failure_data.error for event in result.get_step_failure_events())
        raise EvaError("\n".join(["The demo's run failed.", *(error.message for error in errors if error)]))
    terminal.warn("Exporting a mix: the same episodes, smaller and at 15 fps...")
    export_dataset(mix(settings), "v3")
    rows = [
        (
            e.index,
            e.quality or "",
            e.verdict or "",
            as_typed(e)["trim"],
            subset_of(e),
            ", ".join(reasons(e)),
            e.note,
        )
        for e in read_raw(settings.raw(DATASET)).rows
    ]
    terminal.say()
    terminal.say_table(("Episode", "Flag", "Verdict", "Trim", "Subset", "Why", "Note"), rows)
    dataset = folder / DATASET
    checks = result.get_asset_check_evaluations()
    warned = "".join(f"; {check.check_name} warns" for check in checks if not check.passed)
    terminal.say(f"\n{sum(check.passed for check in checks)} of {len(checks)} checks passed{warned}.")
    terminal.say(f"Each format has an accepted and a rejected dataset in {dataset}/export,")
    terminal.say(f"and a QA report in {dataset}/export/reports.")
    terminal.say(f"{folder / MIX}/mix.toml defines the mix, which follows every change.\n\nTry next:")
    program = ["eva-pipeline"] if shutil.which("eva-pipeline") else [sys.executable, "-m", "eva_pipeline"]
    for words in (
        ["qc", str(dataset), "0", "fail", "--note", "too slow"],
        ["edit", str(dataset), "all", "--trim-idle"],
        ["status", str(folder / MIX)],
        ["export", str(dataset), "--format", "v3"],
        ["verify", str(dataset), "--format", "v3", "--deep"],
        ["demo", str(folder), "--serve"],
    ):
        terminal.say(f"  {shlex.join([*program, *words])}")
    if serve:
        serve_all(settings, browse=True)
