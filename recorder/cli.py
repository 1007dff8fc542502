"""The `eva-recorder` command."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.base.recorder_client import RecorderClient
from recorder.simulator.faults import Fault
from recorder.simulator.kinds import Kind
from recorder.status_line import progress, status_line

app = terminal.new_app("eva-recorder", "Records a robot's stream as raw LeRobot v2.1 episodes.")


@app.command(epilog=terminal.examples("eva-recorder run --config eva.toml"))
def run(config: terminal.Config = None) -> None:
    """Listen to the robot, and record takes until Ctrl-C."""
    from eva_pipeline.settings import load_settings
    from recorder import session

    session.run(load_settings(config))


@app.command(epilog=terminal.examples('eva-recorder start cups --task "put the cup on the plate"'))
def start(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="Its name under log_dir.")],
    task: Annotated[str | None, typer.Option(metavar="TEXT", help="By default, its first prompt.")] = None,
    properties: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A property of this take. Repeatable."),
    ] = None,
    config: terminal.Config = None,
    as_json: terminal.Json = False,
) -> None:
    """Start a take."""
    from eva_pipeline.model.properties import parse_assignments

    given = parse_assignments(properties or [])
    take = _client(config).command("start", dataset=dataset, task=task, properties=given)
    _answer(take, as_json, f"Recording {take['dataset']}: {take['task']}")


@app.command(epilog=terminal.examples("eva-recorder stop"))
def stop(config: terminal.Config = None, as_json: terminal.Json = False) -> None:
    """End the take, and queue it for saving."""
    take = _client(config).command("stop")
    _answer(take, as_json, _take_text(take))


@app.command(epilog=terminal.examples("eva-recorder cancel"))
def cancel(config: terminal.Config = None, as_json: terminal.Json = False) -> None:
    """End the take without saving it. It is thrown away at the next start."""
    _answer(_client(config).command("cancel"), as_json, "Cancelled.")


@app.command(epilog=terminal.examples("eva-recorder restore"))
def restore(config: terminal.Config = None, as_json: terminal.Json = False) -> None:
    """Undo the last cancel, and queue that take for saving."""
    take = _client(config).command("restore")
    _answer(take, as_json, _take_text(take))


@app.command(epilog=terminal.examples("eva-recorder arm"))
def arm(config: terminal.Config = None, as_json: terminal.Json = False) -> None:
    """Make the follower arms track the leaders, before any take. It needs arm_teleop."""
    _answer(_client(config).command("arm"), as_json, "Armed.")


@app.command(epilog=terminal.examples("eva-recorder disarm"))
def disarm(config: terminal.Config = None, as_json: terminal.Json = False) -> None:
    """End the tracking."""
    _answer(_client(config).command("disarm"), as_json, "Disarmed.")


@app.command(epilog=terminal.examples("eva-recorder status --json"))
def status(config: terminal.Config = None, as_json: terminal.Json = False) -> None:
    """Show the robot, the latest takes, and progress toward each target."""
    now = _client(config).status()
    lines = [status_line(now), *filter(None, [now["notice"], now.get("color_warning")])]
    lines += [f"{progress(target)} {target['dataset']}: {target['task']}" for target in now["targets"]]
    lines += [_take_text(take) for n, take in enumerate(now["takes"]) if n < 3 or take["error"]]
    _answer(now, as_json, "\n".join(lines))


@app.command(epilog=terminal.examples("eva-recorder simulate --take none --take frozen_camera"))
def simulate(
    replay: Annotated[
        Path | None, typer.Option(metavar="DATASET", help="Publish this dataset instead.")
    ] = None,
    endpoint: Annotated[str | None, typer.Option(metavar="ADDRESS", help="By default, sub_endpoint.")] = None,
    fault: Annotated[
        list[Fault] | None, typer.Option(metavar="NAME", help=f"Start with it on: {', '.join(Fault)}.")
    ] = None,
    take: Annotated[
        list[Fault] | None,
        typer.Option(
            metavar="NAME", help="Press the record button around one run with this fault. Repeatable."
        ),
    ] = None,
    kind: Annotated[Kind, typer.Option("--node", help="Behave like this node of EVA.")] = Kind.PLAIN,
    size: Annotated[str, typer.Option(metavar="WxH", help="Of the drawn pictures.")] = "640x480",
    speed: Annotated[float, typer.Option(min=0.01, help="How much faster than real time.")] = 1,
    config: terminal.Config = None,
) -> None:
    """Be a robot: two arms that do a task, on the same wire as a real node."""
    from eva_pipeline.settings import load_settings
    from recorder.simulator import node, replaying, scene

    sides = [int(side) for side in size.split("x")] if re.fullmatch(r"\d+x\d+", size) else []
    if not sides or not all(16 <= side <= 4096 for side in sides):
        raise typer.BadParameter("give a size such as 640x480, from 16 to 4096", param_hint="--size")
    settings = load_settings(config)
    width, height = sides
    robot = replaying.Replay(replay, settings) if replay else scene.Scene(width, height, settings)
    script = node.Script(
        kind, endpoint or settings.transport.sub_endpoint, set(fault or []), take or [], speed
    )
    node.publish(robot, settings, script)


def main() -> None:
    terminal.run(app)


def _client(config: Path | None) -> RecorderClient:
    from eva_pipeline.settings import load_settings

    return RecorderClient(load_settings(config).recorder.port)


def _answer(value: dict[str, Any], as_json: bool, text: str) -> None:
    terminal.say_json(value) if as_json else terminal.say(text)


def _take_text(take: dict[str, Any]) -> str:
    if take["frames"] == 0:
        return "A take had no frames, so nothing was saved."
    state = take["state"] if take["episode_index"] is None else f"saved as episode {take['episode_index']}"
    judged = f"{wording.count(take['frames'], 'frame')}, {take['quality']}, " if take["frames"] else ""
    details = [f"{issue['code']}: {issue['detail']}" for issue in take["issues"]]
    if take["error"]:
        details.append(take["error"])
    return "\n  ".join([f"{take['dataset']}: {judged}{state}", *details])
