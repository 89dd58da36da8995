"""Search for hypotheses that match a student's steps: correct descent, or else each matching bug."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, product, zip_longest
from typing import NamedTuple

import numpy as np

from gdviz.checking.hypotheses import Hypothesis
from gdviz.checking.matching import MIN_MATCHED_ROWS, Match, MatchTrial, find_best_match
from gdviz.checking.observed import FLOAT64_PRECISION, ObservedPath
from gdviz.checking.step_alignment import (
    LONG_STRIDE,
    SHORT_STRIDE,
    Timeline,
    build_printed_timelines,
    iter_strided_timelines,
)
from gdviz.training.bugs.registry import BUGS
from gdviz.utils.arrays import Floats, Ints

MAX_CANDIDATES = 500  # (bug, stride) combinations; this many take a few seconds
COMMON_CONVENTION_COUNT = 2  # the loss as given, and halved


class Candidate(NamedTuple):
    """A hypothesis with one interpretation of the columns and one timeline."""

    hypothesis: Hypothesis
    observed: ObservedPath
    timeline: Timeline


@dataclass(frozen=True)
class HypothesisSearch:
    """A search over hypotheses, column interpretations and timelines."""

    interpretations: list[ObservedPath]
    labels: Ints | None
    has_step_numbers: bool
    lr: float | None
    start: Floats | None  # in data units
    infers_start: bool = True  # whether to infer a start that no row shows

    def find_closest_match(self, hypotheses: list[Hypothesis]) -> Match:
        """Return the first complete match among `hypotheses`, else the first with the most matched rows."""
        best_match = None
        strided_matches = (
            match for _, match in self._iter_strided_matches(self._iter_strided_candidates(hypotheses))
        )
        for match in chain(self._iter_matches(self._iter_printed_candidates(hypotheses)), strided_matches):
            if match.is_complete:
                return match
            if best_match is None or match.matched_count > best_match.matched_count:
                best_match = match
        assert best_match is not None
        return best_match

    def find_bug_matches(self, reference_hypotheses: list[Hypothesis]) -> tuple[Match, ...]:
        """Return a complete match for each bug that has one, in the order of `BUGS`."""
        hypotheses = [
            variant for reference in reference_hypotheses for variant in reference.iter_buggy_variants()
        ]
        fixed_start_search = replace(self, infers_start=False)
        if matches := fixed_start_search._match_each_bug(self._iter_printed_candidates(hypotheses)):
            return matches
        stateful_hypotheses = [hypothesis for hypothesis in hypotheses if not hypothesis.is_memoryless]
        if matches := self._match_each_bug(self._iter_printed_candidates(stateful_hypotheses)):
            return matches
        for candidate, match in self._iter_strided_matches(
            islice(self._iter_strided_candidates(hypotheses), MAX_CANDIDATES)
        ):
            if match.is_complete:
                pairs = self._iter_compatible_pairs(hypotheses)
                return self._match_each_bug(
                    self._build_strided_candidate(*pair, candidate.timeline) for pair in pairs
                )
        return ()

    def _match_each_bug(self, candidates: Iterable[Candidate]) -> tuple[Match, ...]:
        matches: dict[str, Match] = {}
        for candidate in candidates:
            name = candidate.hypothesis.options["mistake"]
            if name in matches:
                continue
            for match in self._match_timeline(*candidate):
                if match.is_complete:
                    matches[name] = match
                    break
        return tuple(matches[name] for name in BUGS if name in matches)

    def _iter_compatible_pairs(
        self, hypotheses: list[Hypothesis]
    ) -> Iterator[tuple[Hypothesis, ObservedPath]]:
        for observed, hypothesis in product(self.interpretations, hypotheses):
            if observed.is_compatible_with(hypothesis.bug_flags):
                yield hypothesis, observed

    def _iter_printed_candidates(self, hypotheses: list[Hypothesis]) -> Iterator[Candidate]:
        for hypothesis, observed in self._iter_compatible_pairs(hypotheses):
            for timeline in build_printed_timelines(self.labels, observed.row_count, hypothesis):
                yield Candidate(hypothesis, observed, timeline)

    def _iter_strided_candidates(self, hypotheses: list[Hypothesis]) -> Iterator[Candidate]:
        """Yield candidates with guessed strides, round-robin over `hypotheses`, most likely stride first."""
        if self.has_step_numbers:
            return
        if self.lr is None:  # with this many unknowns, try only the common conventions
            conventions = list(dict.fromkeys(hypothesis.convention for hypothesis in hypotheses))
            common_conventions = conventions[:COMMON_CONVENTION_COUNT]
            hypotheses = [
                hypothesis for hypothesis in hypotheses if hypothesis.convention in common_conventions
            ]
        candidate_iterators = [
            map(
                partial(self._build_strided_candidate, *pair),
                iter_strided_timelines(*pair, self.lr, self._get_start(pair[0])),
            )
            for pair in self._iter_compatible_pairs(hypotheses)
        ]
        yield from filter(None, chain.from_iterable(zip_longest(*candidate_iterators)))

    def _iter_strided_matches(self, candidates: Iterable[Candidate]) -> Iterator[tuple[Candidate, Match]]:
        """Yield (candidate, match) pairs for the strided `candidates`.

        With an unknown learning rate, longer strides of smaller steps cost more and converge to one curve.
        They are skipped if `LONG_STRIDE` matched the same number of rows as `SHORT_STRIDE`.
        """
        matched_counts: Counter[tuple[object, ...]] = Counter()
        for candidate in candidates:
            group_key = (candidate.hypothesis, candidate.observed.columns, candidate.observed.is_unscaled)
            stride = candidate.timeline.stride
            short_count, long_count = (
                matched_counts[*group_key, SHORT_STRIDE],
                matched_counts[*group_key, LONG_STRIDE],
            )
            if self.lr or stride <= LONG_STRIDE or not short_count == long_count >= MIN_MATCHED_ROWS:
                for match in self._iter_matches([candidate]):
                    matched_counts[*group_key, stride] = max(
                        matched_counts[*group_key, stride], match.matched_count
                    )
                    yield candidate, match

    def _build_strided_candidate(
        self, hypothesis: Hypothesis, observed: ObservedPath, timeline: Timeline
    ) -> Candidate:
        """Return the candidate for a `timeline` with a guessed stride.

        If the learning rate is also guessed, the tolerance must not grow with the steps per stride.
        """
        has_float32_digits = np.all(observed.errors[-1] < observed.precision * np.abs(observed.points[-1]))
        precision_factor = 1 if self.lr or has_float32_digits else 1 / np.diff(timeline.step_offsets).max()
        return Candidate(
            hypothesis,
            replace(observed, precision=max(observed.precision * precision_factor, FLOAT64_PRECISION)),
            timeline,
        )

    def _iter_matches(self, candidates: Iterable[Candidate]) -> Iterator[Match]:
        return chain.from_iterable(self._match_timeline(*candidate) for candidate in candidates)

    def _get_start(self, hypothesis: Hypothesis) -> Floats | None:
        return None if self.start is None else hypothesis.objective.transform.from_data(self.start)

    def _match_timeline(
        self, hypothesis: Hypothesis, observed: ObservedPath, timeline: Timeline
    ) -> Iterator[Match]:
        def make_trial(first_step: int, start: Floats | None) -> MatchTrial:
            return MatchTrial(hypothesis, observed, first_step + timeline.step_offsets, self.lr, start)

        nonzero_first_steps = [first_step for first_step in timeline.first_steps if first_step]
        if (start := self._get_start(hypothesis)) is not None:
            yield from (find_best_match(make_trial(first_step, start)) for first_step in timeline.first_steps)
            return
        # If the start was not printed, it was most often zero.
        is_at_origin = np.all(np.abs(observed.points[0] - observed.origin) <= observed.errors[0])
        origin_trials = [
            make_trial(first_step, observed.origin)
            for first_step in nonzero_first_steps
            if not (is_at_origin and 0 in timeline.first_steps)
        ]
        if hypothesis.is_memoryless:
            match = find_best_match(make_trial(0, None))
            if match.matched_count > 1:
                yield from (find_best_match(trial, match.lr) for trial in origin_trials)
            yield match
            return
        yield from map(find_best_match, origin_trials)
        # An unprinted start would match anything if the rows are few or everything else is unknown too.
        is_constrained = self.lr or not timeline.stride
        infers_start = self.infers_start and is_constrained and len(observed.points) > 2 and not is_at_origin
        first_steps = timeline.first_steps if infers_start else set(timeline.first_steps) & {0}
        yield from (find_best_match(make_trial(first_step, None)) for first_step in first_steps)


def match_without_bug(match: Match, reference_hypotheses: list[Hypothesis], can_refit: bool) -> Match:
    """Repeat the trial of `match` without its bug.

    The learning rate and start of `match` are fixed, unless `can_refit` is true.
    """
    convention = match.trial.hypothesis.convention
    hypothesis = next(reference for reference in reference_hypotheses if reference.convention is convention)
    trial = replace(match.trial, hypothesis=hypothesis)
    return find_best_match(trial if can_refit else replace(trial, lr=match.lr, start=match.start), match.lr)
