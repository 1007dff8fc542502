"""`dataset_info.json` and `features.json`, from which TFDS knows how to read the shards."""

from pathlib import Path, PurePosixPath
from typing import Any

from eva_pipeline.base.documents import Row, to_document
from eva_pipeline.base.durable import link_or_copy
from eva_pipeline.formats import embedded
from eva_pipeline.formats.rlds import steps, tfrecord
from eva_pipeline.formats.rlds.steps import Tensor
from eva_pipeline.formats.rlds.writing import VERSION, data_path
from eva_pipeline.media.pictures import decoded
from eva_pipeline.model.format import STORED_AS, EpisodeStatistics
from eva_pipeline.model.info import Info
from eva_pipeline.model.plan import PlannedDataset
from eva_pipeline.model.row import TRAIN, VAL

CLASSES = "tensorflow_datasets.core.features"
JPEG_START = b"\xff\xd8"


def finalize(root: Path, plan: PlannedDataset, summaries: EpisodeStatistics, info: Row) -> Row:
    """The held-out episodes' shards are linked in as the split `val`, which is where loaders look."""
    fields = embedded.finalize("rlds", root, plan, summaries, info, data_path=data_path(plan))
    if plan.episodes:
        folder = folder_of(Info(fields))
        for shard in shards(root / VAL / folder, VAL):
            link_or_copy(shard, root / folder / shard.name)
        for file, document in documents(root, Info(fields)).items():
            (root / file).write_bytes(to_document(document))
    return fields


def folder_of(info: Info) -> PurePosixPath:
    return PurePosixPath(info.episode_path(info.template("data_path"), 0)).parent


def shards(folder: Path, split: str) -> list[Path]:
    return sorted(folder.glob(f"*-{split}.tfrecord-*"))


def documents(root: Path, info: Info) -> dict[str, Row]:
    """By their paths, as the shards that are there call for them."""
    folder = folder_of(info)
    splits = [
        {
            "name": split,
            "numBytes": str(sum(shard.stat().st_size for shard in own)),
            "shardLengths": ["1"] * len(own),
            "filepathTemplate": "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}",
        }
        for split in (TRAIN, VAL)
        if (own := shards(root / folder, split))
    ]
    described = {"name": folder.parent.name, "version": VERSION, "fileFormat": "tfrecord", "splits": splits}
    return {f"{folder}/dataset_info.json": described, f"{folder}/features.json": _features(root, info)}


def _features(root: Path, info: Info) -> Row:
    places = info.fields[STORED_AS]
    tensors = steps.STANDARD | dict(steps.column_tensors(info, places).values())
    flat = {key: _tensor(tensor) for key, tensor in tensors.items()}
    flat |= {steps.ROW: _tensor(Tensor("string")), steps.COLUMNS: _tensor(Tensor("bytes"))}
    with tfrecord.open_example(root / info.find(root, "data_path", 0)) as example:
        flat |= {places[camera]: _image(next(example.strings(places[camera]))) for camera in info.cameras}
    sequence = {"feature": _nested(flat, "steps/"), "length": "-1"}
    return _dictionary(
        {
            "steps": _feature("dataset_feature.Dataset", sequence=sequence),
            "episode_metadata": _nested(flat, "episode_metadata/"),
        }
    )


def _nested(flat: dict[str, Row], prefix: str) -> Row:
    names = dict.fromkeys(key.removeprefix(prefix).split("/")[0] for key in flat if key.startswith(prefix))
    return _dictionary({name: flat.get(prefix + name) or _nested(flat, f"{prefix}{name}/") for name in names})


def _dictionary(features: dict[str, Row]) -> Row:
    return _feature("features_dict.FeaturesDict", featuresDict={"features": features})


def _tensor(tensor: Tensor) -> Row:
    if tensor.dtype == "string":
        return _feature("text_feature.Text", text={})
    dtype = "string" if tensor.dtype == "bytes" else tensor.dtype
    return _feature("tensor_feature.Tensor", tensor=_typed(dtype, tensor.shape) | {"encoding": "none"})


def _image(first: bytes) -> Row:
    picture, encoding = decoded(first, "the first picture"), "jpeg" if first.startswith(JPEG_START) else "png"
    described = _typed(picture.dtype.name, picture.shape) | {"encodingFormat": encoding}
    return _feature("image_feature.Image", image=described)


def _typed(dtype: str, shape: tuple[int, ...]) -> Row:
    return {"dtype": dtype, "shape": {"dimensions": list(map(str, shape))}}


def _feature(kind: str, **fields: Any) -> Row:
    return {"pythonClassName": f"{CLASSES}.{kind}"} | fields
