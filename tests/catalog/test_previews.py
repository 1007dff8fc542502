import numpy as np
import pytest
from PIL import Image

from eva_pipeline.catalog.keys import keys_with_previews
from eva_pipeline.catalog.snapshot import read_raw
from tests.support.datasets import decode, make_dataset, video_of, write_video


@pytest.mark.parametrize("height", [30, 64, 480])
def test_a_preview_is_within_one_level_of_those_that_logs_already_hold(tmp_path, height):
    raw = make_dataset(tmp_path / "raw", [{"length": 2}])
    scene = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8))
    write_video(video_of(raw, 0), [np.asarray(scene.resize((100, height)))] * 2)
    (_, first), _ = decode(video_of(raw, 0))
    logged = np.asarray(Image.fromarray(first).resize((6, 4), Image.Resampling.BOX), int)
    dataset = read_raw(raw)
    [key] = keys_with_previews(dataset, dataset.episodes)
    assert np.abs(np.frombuffer(key.cameras[0].preview, np.uint8) - logged.ravel()).max() <= 1
