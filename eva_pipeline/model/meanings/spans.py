"""Lists of frame ranges in an episode's row: EVA's interventions, AgiBot's actions, GR00T's subtasks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.model.info import FieldKind, Info
from eva_pipeline.model.meanings.meaning import Comparison, EpisodeEdit, Meaning

INTERVENTIONS = "intervention_ranges"
OF_INTERVENTIONS = ("has_intervention", "intervention_segments", "intervention_frames")


class SpanKeys(NamedTuple):
    start: str = "start_frame"
    end: str = "end_frame"
    is_inclusive: bool = False
    """Whether the frame that `end` names belongs to the span."""

    def frames(self, span: Row) -> range:
        return range(int(span[self.start]), int(span[self.end]) + self.is_inclusive)

    def fit(self, spans: object) -> bool:
        return isinstance(spans, list) and all(
            isinstance(span, dict)
            and None not in map(whole_number, (span.get(self.start), span.get(self.end)))
            for span in spans
        )


KNOWN = {
    INTERVENTIONS: SpanKeys(is_inclusive=True),
    "action_config": SpanKeys(),
    "sub_tasks": SpanKeys("start", "end"),
}
DECLARED = {FieldKind.SPANS: SpanKeys(), FieldKind.INCLUSIVE_SPANS: SpanKeys(is_inclusive=True)}


class Spans(Meaning):
    """A span covers the same frames as before, as far as those are kept."""

    def fields(self, row: Row, info: Info) -> list[str]:
        lists = list(_span_lists(row, info))
        return lists + [name for name in OF_INTERVENTIONS if INTERVENTIONS in lists and name in row]

    def carry_fields(self, row: Row, edit: EpisodeEdit) -> Row:
        row = dict(row)
        for name, keys in _span_lists(row, edit.info).items() if edit.frames.moves_frames else ():
            carried = []
            for span in row[name]:
                old = keys.frames(span)
                if new := edit.frames.span(old.start, old.stop):
                    carried.append(span | {keys.start: new.start, keys.end: new.stop - keys.is_inclusive})
                elif old and old.start in edit.frames.trimmed:
                    edit.losses.append(
                        f"left out of {name} a span that is shorter than one of the new frames"
                    )
            row[name] = carried
            if name == INTERVENTIONS:
                row |= {key: value for key, value in _intervention_totals(carried).items() if key in row}
        return row

    def field_faults(self, source: Row, written: Row, comparison: Comparison) -> Iterator[str]:
        for name, keys in _span_lists(source, comparison.info).items():
            if len(comparison.kept) == comparison.source_length:
                is_true = all(written.get(key) == source[key] for key in self.fields(source, comparison.info))
            else:
                is_true = keys.fit(written.get(name)) and _has_same_frames(
                    source[name], written[name], keys, comparison.kept
                )
                totals = _intervention_totals(written[name]) if is_true and name == INTERVENTIONS else {}
                is_true &= all(written.get(key) == value for key, value in totals.items() if key in source)
            if not is_true:
                yield f"its {name} does not cover the frames that the source's covers"


def _span_lists(row: Row, info: Info) -> dict[str, SpanKeys]:
    found = {name: keys for name, keys in KNOWN.items() if name in row and name not in info.field_kinds}
    found |= {name: DECLARED[FieldKind(info.field_kinds[name])] for name in info.declared_as(*DECLARED)}
    return {name: keys for name, keys in found.items() if keys.fit(row.get(name))}


def _intervention_totals(spans: list[Row]) -> Row:
    frames = sum(len(KNOWN[INTERVENTIONS].frames(span)) for span in spans)
    return dict(zip(OF_INTERVENTIONS, (bool(spans), len(spans), frames), strict=True))


def _has_same_frames(source: list[Row], written: list[Row], keys: SpanKeys, kept: Sequence[int]) -> bool:
    def label(span: Row) -> Row:
        return {key: value for key, value in span.items() if key not in (keys.start, keys.end)}

    expected = [
        (label(span), covered)
        for span, frames in zip(source, map(keys.frames, source), strict=True)
        if (covered := [frame for frame, source_frame in enumerate(kept) if source_frame in frames])
    ]
    return expected == [(label(span), list(keys.frames(span))) for span in written]
