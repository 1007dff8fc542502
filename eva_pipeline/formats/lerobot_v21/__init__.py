"""LeRobot v2.1: a table, and a video for each camera, for each episode. It reads v2.0 too."""

from eva_pipeline.formats.lerobot_v21.reading import open_source
from eva_pipeline.formats.lerobot_v21.writing import fidelity, finalize, jobs

__all__ = ["fidelity", "finalize", "jobs", "open_source"]
