"""LeRobot's `language_events`: interjections and questions, each on the one frame where it happens."""

from collections.abc import Collection, Iterator

import pyarrow as pa

from eva_pipeline.base.tables import with_lists
from eva_pipeline.model.info import Info
from eva_pipeline.model.meanings.language import holds_turns, topic, with_new_cameras
from eva_pipeline.model.meanings.meaning import Comparison, EpisodeEdit, Meaning

COLUMN = "language_events"


class LanguageEvents(Meaning):
    """Those of a dropped frame go to the frame that takes its place, unless that has some of their topic."""

    def columns(self, names: Collection[str], info: Info) -> list[str]:
        return [COLUMN] if COLUMN in names else []

    def carry_column(self, name: str, source: pa.Table, table: pa.Table, edit: EpisodeEdit) -> pa.Table:
        stored, kept = source[name].to_pylist(), edit.frames.kept.tolist()
        if not holds_turns(stored):
            return table
        true = [turns and with_new_cameras(turns, edit.edits) for turns in stored]
        if any(len(new) < len(old) for old, new in zip(stored, true, strict=True) if old):
            edit.losses.append(
                f"left out of {name} what is about a dropped camera, or a resized one's pixels"
            )
        carried = [true[source_frame] for source_frame in kept]
        for source_frame in sorted(set(range(len(stored))) - set(kept)):
            if not (turns := true[source_frame]):
                continue
            frame = edit.frames.frame_of_event(source_frame)
            if frame is None:
                edit.losses.append(f"the trim cuts off some of its {name}")
            elif set(map(topic, turns)) & set(map(topic, carried[frame] or [])):
                edit.losses.append(f"left out some {name}, which the lower fps would put on one frame")
            else:
                carried[frame] = [*(carried[frame] or []), *turns]
        is_same = carried == [stored[source_frame] for source_frame in kept]
        return table if is_same else with_lists(table, name, carried)

    def column_faults(self, name: str, comparison: Comparison) -> Iterator[str]:
        source, has_turns = comparison.source[name], holds_turns(comparison.source[name])
        for frame, source_frame in enumerate(comparison.kept):
            expected = source[source_frame]
            if has_turns:
                others = [each for each in comparison.frames_merged_into(frame) if each != source_frame]
                expected = []
                for each in [source_frame, *others]:
                    turns = with_new_cameras(source[each] or [], comparison.edits)
                    is_free = not any(topic(new) == topic(old) for new in turns for old in expected)
                    expected += turns if is_free else []
            if (comparison.written[name][frame] or None) != (expected or None):
                yield f"has other events on frame {frame} than its source has around frame {source_frame}"
                return
