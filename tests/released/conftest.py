import hashlib
import json
import tarfile

import pytest

from tests.released.lab import DATASET, FORMATS, REVIEWED, SUBSETS, WRITTEN_AT, Lab


@pytest.fixture
def moved(tmp_path):
    """The released dataset byte for byte, as if its owner had moved it here."""
    with tarfile.open(DATASET) as archive:
        archive.extractall(tmp_path / "lab", filter="data")
    return Lab(tmp_path / "lab")


@pytest.fixture
def lab(moved):
    """The released dataset as if it had been written here: only its recorded path and the sums differ."""
    for name in FORMATS:
        relocate(moved.dataset / "export" / name, moved.folder)
    return moved


@pytest.fixture
def reviewed(tmp_path):
    """The datasets that beb0837 reviewed, mixed, exported and delivered, likewise."""
    with tarfile.open(REVIEWED) as archive:
        archive.extractall(folder := tmp_path / "lab", filter="data")
    for export in ("week/export", "tuesday_export"):
        relocate(folder / export / "lerobot_v3", folder)
    return folder


def relocate(pair, folder):
    place = {str(WRITTEN_AT): str(folder.resolve())}
    record, changes = json.loads((pair / "export.json").read_bytes()), dict(place)
    for subset in SUBSETS:
        meta, recorded = pair / subset / "meta", record["subsets"][subset]
        size_bytes = recorded["size_bytes"] - (meta / "quality_split.json").stat().st_size
        changes |= rewrite(meta / "SHA256SUMS", rewrite(meta / "quality_split.json", place))
        size_bytes += (meta / "quality_split.json").stat().st_size
        changes[f'"size_bytes": {recorded["size_bytes"]},'] = f'"size_bytes": {size_bytes},'
    for path in (pair / "export.json", *pair.parent.glob(f"deliveries/*-{pair.name}-*.json")):
        rewrite(path, changes)
        reseal(path)


def rewrite(path, changes):
    """Replace texts in a file. Returns the change that this makes to its SHA-256."""
    before = after = path.read_bytes()
    for old, new in changes.items():
        after = after.replace(old.encode(), new.encode())
    path.write_bytes(after)
    return {hashlib.sha256(before).hexdigest(): hashlib.sha256(after).hexdigest()}


def reseal(path):
    _, _, rest = path.read_bytes().partition(b",")
    path.write_bytes(b'{\n "sha256": "%s",%s' % (hashlib.sha256(rest).hexdigest().encode(), rest))
