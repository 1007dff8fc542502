"""`make interop`: both LeRobot releases load, merge and train on what we call trainable, and no more."""

import numpy as np
import pyarrow as pa
import pytest

from eva_pipeline import edit_episodes, merge_datasets
from tests.interop.lerobot_records import RECORD
from tests.interop.running import in_lerobot
from tests.support import cases
from tests.support.cases import CASES
from tests.support.datasets import CAMERAS, export, label, make_dataset, picture, png
from tests.support.pages import commands_in
from tests.support.v3 import make_v3

# One process loads many datasets, since importing LeRobot takes longer than reading them.
LOAD = """
import numpy as np, torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
try:
    from lerobot.datasets.utils import dataset_to_policy_features
except ImportError:
    from lerobot.utils.feature_utils import dataset_to_policy_features

def cells(picture):
    rows, columns = ((torch.arange(n) + 0.5) * size / n for n, size in zip((4, 8), picture.shape[1:]))
    return (picture[0][rows.long()][:, columns.long()] * 255).int().unsqueeze(2).tolist()

def collate(items):  # LeRobot's trainer takes the language columns out too.
    return torch.utils.data.default_collate([{k: i[k] for k in i if "language" not in k} for i in items])

def load(root, backend, camera):
    dataset = LeRobotDataset("local/interop", root=root, video_backend=backend)
    frames = [cells(dataset[index][camera]) for index in range(len(dataset))]
    step = 1 / dataset.fps
    deltas = {camera: [-step, 0], "action": [0, step, 2 * step]}
    windows = LeRobotDataset("local/interop", root=root, video_backend=backend, delta_timestamps=deltas)
    batches = torch.utils.data.DataLoader(windows, batch_size=8, collate_fn=collate)
    assert [cells(pair[1]) for batch in batches for pair in batch[camera]] == frames
    assert dataset_to_policy_features(dataset.meta.features)[camera].shape[0] == 3
    return frames

roots, backend, camera = arguments
result = {}
for name, root in roots.items():
    try:
        result[name] = load(root, backend, camera)
    except Exception as error:
        result[name] = repr(error)[:500]
"""
TRAIN = """
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies import factory
config = ACTConfig(
    device="cpu", chunk_size=4, n_action_steps=4, pretrained_backbone_weights=None, dim_model=32, n_heads=2,
    dim_feedforward=32, n_encoder_layers=1, n_vae_encoder_layers=1,
)
deltas = {"action": [step / 15 for step in range(4)]}
dataset = LeRobotDataset("local/interop", root=arguments[0], video_backend="pyav", delta_timestamps=deltas)
policy = factory.make_policy(config, ds_meta=dataset.meta)
prepare = lambda batch: batch
if hasattr(factory, "make_pre_post_processors"):
    prepare, _ = factory.make_pre_post_processors(config, dataset_stats=dataset.meta.stats)
optimizer, result = torch.optim.AdamW(policy.parameters(), 1e-3), []
batch = prepare(next(iter(torch.utils.data.DataLoader(dataset, batch_size=8, shuffle=True))))
for _ in range(6):
    loss, _ = policy.forward(batch)
    optimizer.zero_grad(); loss.backward(); optimizer.step()
    result.append(loss.item())
"""
MERGE = """
from lerobot.datasets.dataset_tools import merge_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset
roots, target = arguments
result = []
for number, order in enumerate([roots, roots[::-1]]):
    datasets = [LeRobotDataset("local/cups", root=root) for root in order]
    merged = merge_datasets(datasets, "local/merged", f"{target}{number}")
    for item in map(merged.__getitem__, range(len(merged))):
        brightness = float(item["observation.images.top"].mean()) * 255
        result.append([*item["observation.state"].tolist(), brightness])
"""
STREAM = """
from itertools import islice
from lerobot.datasets.streaming_dataset import StreamingLeRobotDataset
roots, camera = arguments
result = []
for root in roots:
    dataset = StreamingLeRobotDataset("local/interop", root=root, buffer_size=1, shuffle=False)
    items = sorted(islice(dataset, dataset.num_frames), key=lambda item: int(item["index"]))
    result.append([(item[camera][:1] * 255).permute(1, 2, 0).int().tolist() for item in items])
"""
NORMALISE = """
import torch
from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.processor import NormalizerProcessorStep
dataset = LeRobotDataset("local/interop", root=arguments[0])
features = {"action": PolicyFeature(FeatureType.ACTION, (3,))}
modes = {FeatureType.ACTION: NormalizationMode.QUANTILES}
step = NormalizerProcessorStep(features, modes, dataset.meta.stats)
actions = torch.stack([dataset[index]["action"] for index in range(len(dataset))])
result = step({"action": actions})["action"].abs().max().item()
"""
READERS = pytest.mark.parametrize(
    ("name", "backend"), [("v21", "pyav"), ("v3", "pyav"), ("v3", "torchcodec")]
)
GROUPS_OF_SIX = {"g": "6", "bf": "2", "b_strategy": "0", "sc_threshold": "0"}


def loaded(name, backend, roots):
    """For each dataset the labels of its pictures, or the error that LeRobot raised."""
    found = in_lerobot(name, LOAD, roots, backend, CAMERAS[0])
    return {
        key: frames if isinstance(frames, str) else [label(np.array(cells)) for cells in frames]
        for key, frames in found.items()
    }


def edited_days(folder):
    monday = make_dataset(folder / "monday", [{"length": 20, "video": GROUPS_OF_SIX}] * 2)
    tuesday = make_v3(
        folder / "tuesday", [7, 8], lengths={7: 20, 8: 20}, video={"codec": "libsvtav1", "g": "4"}
    )
    for raw in (monday, tuesday):
        edit_episodes(raw, 0, trim="7:17")
        edit_episodes(raw, 1, trim=":9", task="pour")
    return monday, tuesday


def kept(*takes, step=1):
    frames = range(7, 17, step), range(0, 9, step)
    return [(take, 0, frame) for number, take in enumerate(takes) for frame in frames[number % 2]]


@READERS
def test_lerobot_loads_every_frame_of_every_case_and_edit(tmp_path, name, backend):
    roots, expected = {}, {}
    for key, case in CASES.items():
        case.make(tmp_path / key)
        options = {case.flag[2:].replace("-", "_"): True} if case.flag else {}
        if (key, name) != ("language_column", "v21"):
            roots[key], expected[key] = export(tmp_path / key, name, **options).accepted, case.labels(0)
    days = edited_days(tmp_path)
    for key, sources, settings, labels in [
        ("trimmed", days[:1], {}, kept(0, 1)),
        ("merged", days, {}, kept(0, 1, 7, 8)),
        ("resized", days, {"size": "48x32", "fps": 15}, kept(0, 1, 7, 8, step=2)),
    ]:
        mix = merge_datasets(tmp_path / key, sources, **settings)
        roots[key], expected[key] = export(mix, name).accepted, labels
    # The case has its last episode held out.
    roots["held_out"], labels = roots["validation_split"] / "val", expected["validation_split"]
    expected |= {"validation_split": labels[: -cases.LENGTH], "held_out": labels[-cases.LENGTH :]}
    assert loaded(name, backend, roots) == expected
    print(f"{name} by {backend}: {len(roots)} exports, {sum(map(len, expected.values()))} frames")


@pytest.mark.parametrize(("name", "backend"), [("v21", "pyav"), ("v3", "torchcodec")])
def test_the_warning_of_trainable_is_true_of_lerobot(tmp_path, name, backend):
    def with_column(root, values, dtype):
        cases.edit_feature(
            cases.v21(root, columns={"extra": values}), "extra", dtype=dtype, shape=[1], names=None
        )

    marked = {"dtype": "image", "shape": [64, 64, 3], "names": ["height", "width", "channels"]}
    pictures = pa.array([{"bytes": png(picture(0, 0, 0)), "path": None}] * cases.LENGTH)
    makers = {
        key: CASES[key].make
        for key in ("video_off_the_grid", "measured_times", "open_gop_hevc", "open_gop_h264")
    } | {
        "language_column": cases.language_column,
        "list_of_one": lambda root: with_column(root, [[1.0]] * cases.LENGTH, "float64"),
        "text": lambda root: with_column(root, ["a"] * cases.LENGTH, "string"),
        "missing_values": lambda root: with_column(root, [None, 1.0] * (cases.LENGTH // 2), "float64"),
        "undeclared": lambda root: cases.v21(root, columns={"extra": np.ones(cases.LENGTH)}),
        "camera_in_some": lambda root: cases.v21(root, {"video_keys": [CAMERAS[0]]}),
        "unmarked_pictures": lambda root: cases.edit_feature(
            cases.v21(root, columns={"still": pictures}), "still", **marked
        ),
    }
    exports = {}
    for key, make in makers.items():
        make(tmp_path / key)
        exports[key] = export(tmp_path / key, name, retime=False, strict=False)
    found = loaded(name, backend, {key: each.accepted for key, each in exports.items()})
    fails = {key: frames != CASES["vp9"].labels(0) for key, frames in found.items()}
    assert {key: bool(each.report.warnings) for key, each in exports.items()} == fails, found


@pytest.mark.parametrize("name", ["v21", "v3"])
def test_act_learns_from_a_trimmed_and_resized_mix(tmp_path, name):
    mix = merge_datasets(tmp_path / "mix", edited_days(tmp_path), size="64x32", fps=15)
    losses = in_lerobot(name, TRAIN, export(mix, name).accepted)
    assert np.isfinite(losses).all() and losses[-1] < losses[0]


def test_lerobot_merges_our_export_with_its_own_recording_in_both_orders(tmp_path):
    in_lerobot("v3", RECORD, tmp_path / "source", [0, 1, 2])
    in_lerobot("v3", RECORD, tmp_path / "theirs", [3, 4])
    edit_episodes(tmp_path / "source", 1, trim="2:")
    rows = in_lerobot(
        "v3", MERGE, [export(tmp_path / "source").accepted, tmp_path / "theirs"], tmp_path / "m"
    )
    assert len(rows) == 2 * (45 - 2)
    assert all(abs(20 * take + frame - brightness) < 3 for take, frame, brightness in rows)


def test_the_streaming_reader_is_wrong_where_the_manual_says(tmp_path):
    """The second source gets a video file of its own."""
    days = [make_dataset(tmp_path / f"day{n}", [{"episode_index": n, "length": 8}]) for n in range(2)]
    mix, (trimmed, _) = merge_datasets(tmp_path / "mix", days), edited_days(tmp_path)

    def streamed(raw):
        try:
            [shown] = in_lerobot("v3", STREAM, [export(raw).accepted], CAMERAS[0])
        except AssertionError as error:  # It has looked past the end of a file.
            return str(error)
        return [label(np.array(picture)) for picture in shown]

    assert streamed(days[0]) == [(0, 0, frame) for frame in range(8)]
    assert streamed(mix) != [(take, 0, frame) for take in range(2) for frame in range(8)]
    assert streamed(trimmed) != kept(0, 1)


def test_the_quantile_normaliser_keeps_a_channel_that_seldom_moves_in_range(tmp_path):
    values = np.zeros((300, 3), np.float32)
    values[:, 0], values[5, 1] = np.arange(300) % 2, 4
    column = pa.array(values.tolist(), pa.list_(pa.float32()))
    raw = make_dataset(tmp_path / "raw", [{"length": 300, "columns": {"action": column}}], cameras=())
    assert in_lerobot("v3", NORMALISE, export(raw).accepted) == pytest.approx(1)


def test_the_walkthroughs_training_command_runs(tmp_path):
    raw = make_v3(tmp_path / "cups", [0, 1, 2])
    edit_episodes(raw, 2, split="val")
    [words] = [words for words in commands_in("docs/walkthrough.md") if words[0] == "lerobot-train"]
    words = [word.replace("/data/robots/cups_lerobot_v3.latest", str(export(raw).accepted)) for word in words]
    small = ["--steps=2", "--batch_size=2", "--num_workers=0", "--policy.pretrained_backbone_weights=null"]
    script = "from lerobot.scripts.lerobot_train import main\nsys.argv = arguments\nresult = main()"
    in_lerobot("v3", script, *words, *small, "--policy.device=cpu", f"--output_dir={tmp_path / 'run'}")
    assert list(tmp_path.glob("run/checkpoints/000002/pretrained_model/*.safetensors"))
