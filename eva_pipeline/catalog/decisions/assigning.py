"""Gives each of the log's takes to its episode."""

from collections import defaultdict
from collections.abc import Iterable

from eva_pipeline.catalog.matching import Matcher
from eva_pipeline.model.decisions import VIA_ROWS, Decided, Decisions, Take


def assign(takes: Iterable[Take], matcher: Matcher) -> Decisions:
    claims: dict[int, list[Take]] = defaultdict(list)
    doubts: dict[tuple[int, ...], list[Take]] = defaultdict(list)
    decisions = Decisions()
    for take in takes:
        found = matcher.find(take.ref)
        if not found.candidates:
            decisions.unmatched.append(take)
        elif found.same is None or take.is_guess:
            doubts[found.candidates].append(take)
        else:
            claims[found.same].append(take)
            # A rejection that stands in a row is that row's, and a copy has a row of its own.
            if take.is_rejected and take.events[-1].via != VIA_ROWS:
                doubts[matcher.later_copies(take.ref, found.same)].append(take)
    for index, own in claims.items():
        # Several takes fit one episode once all but one of some identical episodes have been deleted.
        sure = own if len(own) == 1 else [take for take in own if matcher.is_in_place(take.ref, index)]
        decisions.by_episode[index] = Decided(surest := _latest(sure))
        if len(own) > 1:
            doubts[(index,)] += (take for take in own if take is not surest)
    for indices, own in doubts.items():
        # A thousand identical episodes must not get a thousand takes each.
        kinds = ([take for take in own if take.is_rejected is kind] for kind in (True, False))
        latest = tuple(filter(None, map(_latest, kinds))) if indices else ()
        for index in indices:
            decided = decisions.of(index)
            decisions.by_episode[index] = decided._replace(doubtful=decided.doubtful + latest)
    return decisions


def _latest(takes: list[Take]) -> Take | None:
    return max(takes, key=lambda take: take.events[-1].at, default=None)
