"""The recorder's status in one line."""

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row

ARMING = {True: "armed", False: "not armed", None: "may be armed"}


def status_line(status: Row) -> str:
    recording, robot, selection = status["recording"], status["robot"], status["selection"]
    parts = [f"RECORDING {recording['seconds']:.1f} s" if recording else "IDLE"]
    if selection:
        target = next((t for t in status["targets"] if selection.items() <= t.items()), None)
        parts.append(
            f"{selection['dataset']}: {selection['task']}" + (f" {progress(target)}" if target else "")
        )
    parts += [ARMING[robot["armed"]]] if robot["armed"] or robot["can_arm"] else []
    parts += ["the robot is silent"] if robot["silent"] else robot["problems"]
    parts += [f"saving {status['queued']}"] if status["queued"] else []
    parts += [f"{wording.size(status['backlog_bytes'])} behind"] if status["behind"] else []
    parts += [f"{robot['malformed']} malformed"] if robot["malformed"] else []
    parts += [f"last take {last['quality'] or 'empty'}, {last['state']}" for last in status["takes"][:1]]
    return " | ".join(parts)


def progress(target: Row) -> str:
    return f"[{target['accepted']}/{target['target']}]" if target["target"] else f"[{target['accepted']}]"
