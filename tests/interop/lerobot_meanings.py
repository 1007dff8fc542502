"""`make interop`: lerobot 0.6.1 writes subtasks, depth and statistics, and reads them after our edits."""

import av
import numpy as np
import pytest

from eva_pipeline import edit_episodes, merge_datasets, set_verdict
from tests.curation.test_ranges import paused
from tests.export.test_depth_and_rotation import rotate, with_depth
from tests.interop.running import in_lerobot
from tests.support.datasets import export, read_json

RECORD = """
import numpy as np, pyarrow as pa, pyarrow.parquet as pq
from lerobot.configs.video import DepthEncoderConfig, RGBEncoderConfig
from lerobot.datasets import language
from lerobot.datasets.lerobot_dataset import LeRobotDataset
root, depth_max, has_language = Path(arguments[0]), *arguments[1:]
vector = {"dtype": "float32", "shape": (2,), "names": ["elbow", "gripper"]}
camera = {"dtype": "video", "shape": (64, 64, 3), "names": ["height", "width", "channels"]}
features = {"observation.state": vector, "action": vector, "observation.images.top": camera}
if depth_max:
    features["observation.images.depth"] = camera | {"shape": (64, 64, 1), "info": {"is_depth_map": True}}
dataset = LeRobotDataset.create(
    "local/cups", 30, root=root, features=features, rgb_encoder=RGBEncoderConfig(vcodec="h264", g=10),
    depth_encoder=DepthEncoderConfig(depth_max=depth_max or 10),
)
for take in range(3):
    for frame in range(40):
        signal = np.array([np.sin(frame / 9 + take), frame > 20], np.float32)
        picture = np.zeros((64, 64, 3), np.uint8)
        picture[:32] = 100 + 3 * frame
        values = (signal, signal + 0.1, picture, np.full((64, 64, 1), 1000 + 10 * frame, np.uint16))
        dataset.add_frame(dict(zip(features, values)) | {"task": "stack"})
    dataset.save_episode()
dataset.finalize()
if has_language:
    path, starts = root / "data/chunk-000/file-000.parquet", {"reach": 0, "lift": 11, "place": 25}
    table = pq.read_table(path).replace_schema_metadata(None)
    turn = {"role": "assistant", "style": "subtask"}
    turns = [[turn | {"content": text, "timestamp": n / 30} for text, n in starts.items()]] * len(table)
    pq.write_table(table.append_column("language_persistent", pa.array(turns, pa.list_(pa.struct([
        pa.field("role", pa.string(), nullable=False), ("content", pa.string()), ("style", pa.string()),
        ("timestamp", pa.float32()), ("camera", pa.string()), ("tool_calls", pa.list_(pa.string())),
    ]))).cast(language.language_persistent_arrow_type())), path)
    info = json.loads((root / "meta/info.json").read_text())
    info["features"]["language_persistent"] = language.language_feature_info()["language_persistent"]
    (root / "meta/info.json").write_text(json.dumps(info))
result = None
"""
READ = """
from lerobot.datasets.language_render import active_at
from lerobot.datasets.lerobot_dataset import LeRobotDataset
result = {"subtask": [], "depth": [], "top": []}
for item in LeRobotDataset("local/cups", root=arguments[0]):
    if "language_persistent" in item:
        turn = active_at(float(item["timestamp"]), persistent=item["language_persistent"], style="subtask")
        result["subtask"].append(turn["content"])
    for name in ("depth", "top"):
        if (picture := item.get(f"observation.images.{name}")) is not None:
            result[name].append(float(picture[0, 5, 5]))
"""
MERGE = """
from lerobot.datasets.dataset_tools import merge_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset
*roots, target = arguments
datasets = [LeRobotDataset("local/cups", root=root) for root in roots]
result = len(merge_datasets(datasets, "local/both", Path(target)))
"""
RELATIVE = """
from lerobot.datasets.dataset_tools import recompute_stats
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = recompute_stats(LeRobotDataset("local/cups", root=arguments[0]), relative_action=True, chunk_size=7)
result = {name: values.tolist() for name, values in dataset.meta.stats["action"].items()}
"""
SARM = """
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.rewards.sarm.modeling_sarm import SARMRewardModel
from lerobot.rewards.sarm.processor_sarm import SARMEncodingProcessorStep as Step
from lerobot.rewards.sarm.sarm_utils import find_stage_and_tau
meta = LeRobotDataset("local/cups", root=arguments[0]).meta
path = meta.root / "meta/temporal_proportions_dense.json"
names, shares = SARMRewardModel._load_proportions_from_json(None, path, "dense")
episodes, step, result = meta.episodes.to_pandas(), object.__new__(Step), []
for index, length in enumerate(episodes["length"]):
    own = step._load_episode_annotations(index, episodes, "dense", names)
    stages = (find_stage_and_tau(n, length, *own, names, dict(zip(names, shares))) for n in range(length))
    result += (names[stage] for stage, _ in stages)
"""


def recorded(root, depth_max=None, has_language=False):
    in_lerobot("v3", RECORD, root, depth_max, has_language)
    return root


def test_subtasks_and_distances_are_those_of_the_source_frames(tmp_path):
    days = [recorded(tmp_path / name, depth_max, True) for name, depth_max in (("near", 3), ("far", 10))]
    for day in days:
        edit_episodes(day, 1, trim="13:38")
    read = [in_lerobot("v3", READ, day) for day in days]
    for step in (1, 2):
        mix = merge_datasets(tmp_path / f"mix{step}", days, fps=30 / step)
        written = in_lerobot("v3", READ, export(mix, deep=True).accepted)
        kept = [*range(0, 40, step), *range(53, 78, step), *range(80, 120, step)]
        assert written["subtask"] == [own["subtask"][frame] for own in read for frame in kept]
        assert written["depth"] == pytest.approx(
            [own["depth"][frame] for own in read for frame in kept], abs=1
        )
        assert written["depth"][0] == pytest.approx(1000, abs=1)


def test_lerobot_loads_depth_that_was_imported_as_millimetres(tmp_path):
    raw, walls = with_depth(tmp_path / "raw")
    assert in_lerobot("v3", READ, export(raw).accepted)["depth"] == pytest.approx(walls, abs=1)


@pytest.mark.parametrize("depth_max", [None, 10])
def test_lerobot_merges_our_export_with_its_own_in_both_orders(tmp_path, depth_max):
    theirs = recorded(tmp_path / "theirs", depth_max)
    set_verdict(theirs, 1, "fail")
    edit_episodes(theirs, 2, trim="3:")
    ours = export(theirs).accepted
    read = {root: in_lerobot("v3", READ, root) for root in (theirs, ours)}
    for number, (first, second) in enumerate([(theirs, ours), (ours, theirs)]):
        assert in_lerobot("v3", MERGE, first, second, tmp_path / f"both{number}") == 197
        both = in_lerobot("v3", READ, tmp_path / f"both{number}")
        assert both == {name: read[first][name] + read[second][name] for name in both}


def test_relative_statistics_are_those_that_lerobot_would_compute(tmp_path):
    source = recorded(tmp_path / "cups")
    in_lerobot("v3", RELATIVE, source)
    set_verdict(source, 0, "fail")
    edit_episodes(source, 1, trim="10:")
    accepted = export(source).accepted
    ours, theirs = read_json(accepted / "meta/stats.json")["action"], in_lerobot("v3", RELATIVE, accepted)
    for name in ("count", "min", "max", "mean", "std"):
        assert ours[name] == pytest.approx(theirs[name], abs=1e-4)


def test_a_rotated_video_is_read_as_its_source_is(tmp_path):
    source = recorded(tmp_path / "cups")
    [video] = source.glob("videos/*/*/*.mp4")
    rotate(video, 2)
    with av.open(video) as file:
        assert abs(next(file.decode(video=0)).rotation) == 180
    expected = np.array(in_lerobot("v3", READ, source)["top"])
    assert expected.max() < 0.1
    for step in (1, 2):
        accepted = export(merge_datasets(tmp_path / f"mix{step}", [source], fps=30 / step)).accepted
        assert in_lerobot("v3", READ, accepted)["top"] == pytest.approx(expected[::step], abs=0.03)


def test_lerobot_and_its_sarm_code_read_a_labelled_cut_and_merged_export(tmp_path):
    days = [
        recorded(tmp_path / "monday", has_language=True),
        recorded(tmp_path / "tuesday", has_language=True),
    ]
    edit_episodes(days[0], "all", subtasks={0: "伸手", 13: "lift", 31: "place"})
    edit_episodes(days[0], 1, trim="3:20,24:")
    labelled, stated = (
        ["伸手"] * 13 + ["lift"] * 18 + ["place"] * 9,
        ["reach"] * 11 + ["lift"] * 14 + ["place"] * 15,
    )
    episodes = [labelled, labelled[3:20], labelled[24:], labelled, stated, stated, stated]
    accepted = export(merge_datasets(tmp_path / "mix", days, fps=15), keep_failures=True).accepted
    expected = [text for texts in episodes for text in texts[::2]]
    assert in_lerobot("v3", READ, accepted)["subtask"] == expected
    assert in_lerobot("v3", SARM, accepted) == expected


def test_both_lerobots_read_subtasks_that_the_source_had_no_column_for(tmp_path):
    raw, _ = paused(tmp_path / "raw")
    edit_episodes(raw, 0, subtasks={0: "reach", 55: "放下"}, cut_pauses=True)
    found = in_lerobot("v3", READ, export(raw).accepted)["subtask"]
    assert found == ["reach"] * (len(found) - 15) + ["放下"] * 15
    script = """
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = LeRobotDataset("local/cups", root=arguments[0], video_backend="pyav")
result = [dataset[n]["subtask"] for n in range(len(dataset))]
"""
    assert in_lerobot("v21", script, export(raw, "v21", keep_failures=True).accepted) == found
