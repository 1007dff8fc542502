"""The lab that the fixtures come from: its settings, what its robot sent, and the commands it runs."""

import json
import subprocess
import sysconfig
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import msgpack
import numpy as np
import zmq

from tests.support.datasets import decode, write_video
from tests.support.processes import eventually, free_port, is_listening, running

# An archive, since git keeps neither empty folders nor the times of files.
DATASET = Path(__file__).with_name("cups.tar.xz")
REVIEWED = Path(__file__).with_name("reviewed.tar.xz")
ANSWERS = Path(__file__).with_name("answers.json")
WRITTEN_AT = Path("/tmp/eva-released")
FORMATS = ["lerobot_v21", "lerobot_v3", "hdf5", "mcap"]
CAMERAS = ["cam_high", "cam_wrist"]
FPS = 30
TASKS = ["stack the cups", "叠杯子", "stack the cups", "stack the cups", "叠杯子"]
LENGTHS = [12, 6, 11, 5, 14]
"""Takes 1 and 3 are too short, so red. Take 4 is the one that was not saved."""
SUBSETS = {"accepted": [0, 1], "rejected": [2, 3]}

SETTINGS = """\
[collection.tasks]
cups = [{{ prompt = "stack the cups", target = 5 }}, "叠杯子"]
[collection.storage]
log_dir = "."
[collection.schema]
cameras = ["cam_high", "cam_wrist"]
[collection.schema.groups]
arm = {{ size = 3, grippers = [-1], has_eef = false }}
[transport]
sub_endpoint = "tcp://127.0.0.1:{robot_port}"
pub_endpoint = "tcp://127.0.0.1:{command_port}"
[recorder]
port = {recorder_port}
min_free_gb = 0
"""


def state(take, frame):
    return np.array([take, frame / 64, 0.5], np.float32)


def action(take, frame):
    return state(take, frame) + np.float32(0.125)


def picture(take, camera, frame):
    """Red tells the take, green the frame and blue the camera."""
    colour = (240 - 30 * take, 20 + 15 * frame, 20 + 60 * CAMERAS.index(camera))
    return np.full((16, 16, 3), colour, np.uint8)


def program(name):
    return Path(sysconfig.get_path("scripts"), name)


class Lab:
    def __init__(self, folder):
        self.folder, self.dataset, self.config = folder, folder / "cups", folder / "eva.toml"
        self.robot_port, self.recorder_port = free_port(), free_port()
        self.config.write_text(
            SETTINGS.format(
                robot_port=self.robot_port, command_port=free_port(), recorder_port=self.recorder_port
            ),
            "utf-8",
        )

    def deliver_to(self, server):
        with self.config.open("a") as file:
            file.write(server.section(user="robot"))

    def ask(self, name, *arguments, status=0):
        """What a command prints with --json."""
        words = [program(name), *map(str, arguments), "--json", "--config", self.config]
        done = subprocess.run(words, capture_output=True, encoding="utf-8", cwd=self.folder)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    @contextmanager
    def recorder(self):
        """It ends as by kill -9."""
        with running([program("eva-recorder"), "run", "--config", self.config], cwd=self.folder):
            eventually(lambda: is_listening(self.recorder_port))
            yield

    def fetch(self, route, body=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.recorder_port}{route}",
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        with opener.open(request, timeout=60) as response:
            return response.read()

    def status(self):
        return json.loads(self.fetch("/status"))

    @contextmanager
    def robot(self):
        """A function that sends a take's frames, and waits until the recorder has them."""

        def send(take, frames):
            expected = self.status()["robot"]["messages"] + len(frames)
            for frame in frames:
                socket.send(_message(take, frame))
            eventually(lambda: self.status()["robot"]["messages"] >= expected)

        with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
            socket.linger = 0
            socket.bind(f"tcp://127.0.0.1:{self.robot_port}")
            socket.recv()
            yield send

    def record(self, send, take):
        """Start a take and send its frames. It is left running."""
        send(take, [-1])
        started = json.loads(self.fetch("/start", {"dataset": "cups", "task": TASKS[take]}))
        send(take, range(LENGTHS[take]))
        return started


def pipeline_answers(lab):
    """The JSON of each command but export and upload, which must have run. It changes the dataset."""
    answers = {
        "verify": lab.ask("eva-pipeline", "verify", "cups", "--format", "hdf5", "--workers", 1),
        "status": lab.ask("eva-pipeline", "status"),
        "qc": lab.ask("eva-pipeline", "qc", "cups", 2),
        "refusal": lab.ask("eva-pipeline", "qc", "cups", 99, status=1),
        "import": lab.ask("eva-pipeline", "import", lab.dataset / "export/hdf5/accepted", "imported"),
    }
    next(lab.dataset.glob("raw/videos/*/*cam_high/episode_000003.mp4")).unlink()
    darkened = next(lab.dataset.glob("raw/videos/*/*cam_high/episode_000000.mp4"))
    write_video(darkened, [picture * 0 for _, picture in decode(darkened)])
    return answers | {
        "check": lab.ask("eva-pipeline", "check", "cups", status=1),
        "export --skip-broken": lab.ask(
            "eva-pipeline", "export", "cups", "--format", "v21", "--skip-broken", "--workers", 1
        ),
        "inspect": lab.ask("eva-pipeline", "inspect", "cups", "--apply", "--workers", 1),
    }


def recorder_answers(lab, send):
    """The JSON of each route of a running recorder. It records one more episode."""
    answers = {"/start": lab.record(send, 1), "/stop": json.loads(lab.fetch("/stop", {}))}
    eventually(lambda: lab.status()["queued"] == 0)
    lab.record(send, 0)
    answers["/status"] = lab.status()
    answers["/cancel"] = json.loads(lab.fetch("/cancel", {}))
    answers["/retry"] = json.loads(lab.fetch("/retry", {}))
    return answers


def _message(take, frame):
    message = {
        "t": 100.0 * (take + 1) + frame / FPS,
        "images": {camera: picture(take, camera, frame) for camera in CAMERAS},
        "state": {"arm": state(take, frame)},
        "action": action(take, frame),
    }
    return msgpack.packb(message, default=_array)


def _array(array):
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}
