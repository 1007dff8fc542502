"""The share of its bytes that a second delivery sends: python -m benchmarks.delta DATASET [EPISODES]

The dataset is repeated to 1,000 episodes, and goes to sshd on loopback through a relay that counts.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.tiling import tile
from eva_pipeline import edit_episodes, export_dataset, set_verdict, upload_accepted
from eva_pipeline.catalog.keys import keys_of
from eva_pipeline.catalog.snapshot import read_raw
from tests.support.sftp import Relay, openssh

FORMATS = ("lerobot_v3", "lerobot_v21")


def main(source, episodes, folder):
    dataset = read_raw(raw := tile(source, folder / "bench/raw", episodes))
    if len({key.cameras for key in keys_of(dataset, dataset.episodes)}) < episodes:
        raise SystemExit("Only copies of x264's videos can be made to differ. Equal ones would be reused.")
    middle = str(episodes // 20 * 10)
    changes = {
        "first delivery": lambda: None,
        "nothing changed": lambda: None,
        "episode 0 failed": lambda: set_verdict(raw, "0", "fail"),
        f"episode {middle} trimmed": lambda: edit_episodes(raw, middle, trim="30:300"),
    }
    with openssh(folder / "server") as server, Relay(server.port, []) as relay:
        for change, make in changes.items():
            make()
            for name in FORMATS:
                export_dataset(raw, name)
                relay.bytes = 0
                done = upload_accepted(raw, name, config=server.config(port=relay.port))
                subprocess.run(
                    ["sha256sum", "--quiet", "-c", "meta/SHA256SUMS"], cwd=done.latest_path, check=True
                )
                print(
                    f"{name}, {change}: {done.files} files, {done.size_bytes / 1e6:.0f} MB; "
                    f"bytes_sent {done.bytes_sent / done.size_bytes:.2%}, "
                    f"on the wire {relay.bytes / done.size_bytes:.2%}",
                    flush=True,
                )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1000, Path(scratch))
