"""Decisions as the commands save them, in one line."""

from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.decisions.saving import save_changes
from eva_pipeline.catalog.snapshot import locked_snapshot, read_raw
from eva_pipeline.curation.listing import history_of
from eva_pipeline.model.layout import raw_root


def decide(raw, changes, reviewer=None):
    with locked_snapshot(raw_root(raw), changing=True) as source:
        save_changes(source, changes, reviewer)


def review(raw, index, decision=None, note=None):
    decide(raw, [Change(index, decision, note)])


def history(raw, index):
    source = read_raw(raw)
    return history_of(source, next(each for each in source.episodes if each.index == index))
