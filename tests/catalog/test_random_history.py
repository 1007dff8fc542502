"""Decisions mixed at random with other programs' acts. Every export is held against a plain model."""

import os
import random
import shutil

import pytest

from eva_pipeline import edit_episodes, list_episodes, list_versions, merge_datasets, open_export, set_verdict
from tests.support.commands import done
from tests.support.datasets import CAMERAS, edit_json, edit_row, export, label, read_json
from tests.support.tools import change_columns, in_place, make_v21
from tests.support.v3 import make_v3

LENGTH = 6


class Lab:
    """The model is `takes` and `decided`. All takes are equally long, so that no length can help."""

    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.raw, self.make, self.takes = folder / "day0", make_v21, [0, 1, 2, 3]
        self.decided = {take: {} for take in range(100)}
        self.made, self.versions, self.has_effort = 4, {}, False
        self.write(self.raw, self.takes)
        self.mix = merge_datasets(folder / "mix", [self.raw])

    def judge(self):
        index, verdict = self._any(), self.random.choice(["pass", "fail", "fail", "clear"])
        set_verdict(self._either(), index, verdict)
        self.decided[self.takes[index]]["verdict"] = verdict

    def type_a_fail(self):
        if self.make is make_v21:
            edit_row(self.raw, index := self._any(), qc_verdict="fail")
            list_episodes(self.raw)
            self.decided[self.takes[index]]["verdict"] = "fail"

    def trim(self):
        index, start = self._any(), self.random.randrange(3)
        edit_episodes(self._either(), index, trim=(start, None))
        self.decided[self.takes[index]]["start"] = start

    def fail_in_a_spreadsheet_from_before_a_renumbering(self):
        index, lines = self._any(), done("episodes", self.raw, "--csv").splitlines()
        cells, take = lines[index + 1].split(","), self.takes[index]
        cells[5] = "fail"
        (self.folder / "sheet.csv").write_text(f"{lines[0]}\n{','.join(cells)}")
        self.renumber()
        done("qc", self.raw, "--from", self.folder / "sheet.csv")
        self.decided[take]["verdict"] = "fail"

    def copy_over(self):
        shutil.copytree(self.write(self.folder / "robot", self.takes), self.raw, dirs_exist_ok=True)
        shutil.rmtree(self.folder / "robot")

    def renumber(self):
        self.random.shuffle(self.takes)
        in_place(self.raw, self.write, self.takes)

    def delete(self):
        if len(self.takes) > 2:
            del self.takes[self._any()]
            in_place(self.raw, self.write, self.takes)

    def convert(self):
        self.make = make_v3 if self.make is make_v21 else make_v21
        in_place(self.raw, self.write, self.takes)

    def append(self):
        self.takes.append(self.made)
        self.made += 1
        self.write(self.raw, self.takes)

    def add_a_column(self):
        self.has_effort = True
        self._add_effort(self.raw)

    def rename(self):
        self._use(self.raw.rename(self._new_folder()))

    def move(self):
        """Everything, as when a disk is mounted elsewhere."""
        self.folder = self.folder.rename(self.folder.with_name(f"lab{self.random.getrandbits(32)}"))
        self.raw, self.mix = self.folder / self.raw.name, self.folder / "mix"

    def write_elsewhere(self):
        self.random.shuffle(self.takes)
        done("qc", new := self.write(self._new_folder(), self.takes), "--from", self.raw)
        self._use(new)

    def delete_exports(self):
        shutil.rmtree(f"{self.raw}_export", ignore_errors=True)

    def check(self):
        wanted = [
            (take, self.decided[take].get("start", 0))
            for take in self.takes
            if self.decided[take].get("verdict") != "fail"
        ]
        exported = export(self.mix)
        assert shown(exported.accepted) == wanted
        self.versions[exported.version] = wanted

    def check_the_past(self):
        assert {version["id"] for version in list_versions(self.mix)} == self.versions.keys()
        for version, wanted in self.versions.items():
            if {take for take, _ in wanted} <= set(self.takes):
                assert shown(export(self.mix, as_of=version, tag=version).accepted) == wanted
        assert [take for take, _ in shown(export(self.raw).rejected)] == [
            take for take in self.takes if self.decided[take].get("verdict") == "fail"
        ]

    def write(self, root, takes):
        return self._add_effort(self.make(root, takes))

    def _add_effort(self, root):
        if self.has_effort:
            change_columns(root, effort=lambda state: state * 0 + 1)
            features = read_json(root / "meta/info.json")["features"]
            edit_json(root / "meta/info.json", features=features | {"effort": features["action"]})
        return root

    def _any(self):
        return self.random.randrange(len(self.takes))

    def _either(self):
        return self.random.choice([self.raw, self.mix])

    def _new_folder(self):
        return self.folder / f"day{self.random.getrandbits(32)}"

    def _use(self, raw):
        self.raw = raw
        (self.mix / "mix.toml").write_text(f'sources = ["../{raw.name}"]')


DECISIONS = [
    Lab.judge,
    Lab.judge,
    Lab.trim,
    Lab.type_a_fail,
    Lab.fail_in_a_spreadsheet_from_before_a_renumbering,
]
ACTS = [
    *(Lab.copy_over, Lab.renumber, Lab.delete, Lab.convert, Lab.append, Lab.add_a_column),
    *(Lab.rename, Lab.move, Lab.write_elsewhere, Lab.delete_exports),
]


def shown(subset):
    """Each episode's take and first frame, as its pictures show them."""
    reader, found = open_export(subset), []
    for episode in range(len(reader.episodes)):
        labels = [label(frame) for frame in reader.frames(episode, CAMERAS[0])]
        take, _, start = labels[0]
        assert labels == [(take, 0, frame) for frame in range(start, LENGTH)]
        found.append((take, start))
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 4))))
@pytest.mark.slow
def test_every_export_is_what_was_decided(tmp_path, seed):
    lab = Lab(tmp_path / "lab", seed)
    for _ in range(5):
        for step in (*lab.random.choices(DECISIONS, k=2), *lab.random.choices(ACTS, k=2)):
            print(step.__name__, lab.takes)  # For when it fails.
            step(lab)
        lab.check()
    lab.check_the_past()
