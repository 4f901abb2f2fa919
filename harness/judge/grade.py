"""A submission's marks, with the solution as its baseline."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from msgspec.structs import replace

from harness.errors import Unavailable, UsageError
from harness.judge.buffers.pieces import Piece, PieceSearch, Problem
from harness.judge.buffers.results import checked_results
from harness.judge.claims import check_claims
from harness.judge.expressions import Expression
from harness.judge.lookups import Lookups
from harness.judge.output.failure_text import matches_any
from harness.judge.output.transcript import failures_in, has_measurements
from harness.judge.run import compare_runs
from harness.judge.values import read_samples
from harness.model.baseline import Baseline
from harness.model.gpu_results import name_of
from harness.model.grades import Grade
from harness.model.records import Buffers, Inspect, Run, Trace
from harness.model.results import CellResult, ClaimResult, Finding
from harness.model.scope import claims_for
from harness.model.settings import Case
from harness.model.tracing import DURATION
from harness.model.verdicts import ENDING_STAGES, Stage, Verdict
from harness.text import lazy_regex

_ROUNDING = 1e-5
_MOST_BUILD_SECONDS = 300
_NUMBER = lazy_regex(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(?:[eE][-+]?\d+)?")
_PRECISE = lazy_regex(r"[1-9]\.?\d")
_WORD = lazy_regex(r"[^\W\d]+")
_SUCCESS = lazy_regex(r"(?i)\b(?:pass(?:ed)?|success(?:ful(?:ly)?)?|ok|correct|done)\b")


class Solution:
    """`pieces` are its results. With `is_driven`, the teacher's code calls the answer, so its PASSED is believed."""

    def __init__(self, result: CellResult, case: Case, pieces: Sequence[Piece], *, is_driven: bool) -> None:
        assert result.observed.run
        self.case, self.seen, self._run, self._is_driven = case, result.observed, result.observed.run, is_driven
        record = self._record = self.seen.buffers or Buffers(runs=1)
        # The record has several runs, and so knows how far each result varies.
        steady = {(each.origin, each.number): each for each in record.results if each.parts == 1}
        pieces = [Piece(steady.get((result.origin, result.number), result), data) for result, data in pieces]
        kept = checked_results(replace(record, results=[each.result for each in pieces]), case.buffers)
        wanted = [each for each in pieces if each.result in kept]
        leaving = [each for each in wanted if each.result.origin != "held"]
        self.wanted = [(name_of(each.result, record), each) for each in leaving or wanted]
        self._beside_flags = {each.result.contents.digest for each in wanted[len(self.wanted) :]}
        steadied = [replace(each, contents=replace(each.contents, noise=0)) for each in record.results]
        counted = len(checked_results(replace(record, results=steadied), case.buffers))
        if record.irregular or counted > len(checked_results(record, case.buffers)):
            raise Unavailable("the solution's results vary from run to run", "fix its seeds, or set buffers.ignore")
        self.survives_poison = record.uninitialised == [] and all(each.origin != "held" for each in kept)
        # With a run in its baseline, a cell gets all of its samples.
        self.baseline = Baseline(revision="the solution", run=None if self.wanted and not case.values else self._run)

    def case_for(self, runner: str) -> Case:
        """How a submission is observed. In a container, the profiler would make it root."""
        case = self.case
        is_profiled = runner == "host" and any("metric" in claim.check for claim in case.claims.values())
        reports = self.seen.sanitize.reports if self.seen.sanitize else {}
        return replace(
            case,
            claims={},
            values={},
            waived=None,
            # The variable keeps its build apart from the solution's in the cache.
            build_env=case.build_env | {"CUDA_EVIDENCE_SUBMISSION": "1"},
            build_timeout=min(case.build_timeout, _MOST_BUILD_SECONDS),
            compare=replace(case.compare, not_failures=(".",)),
            profile=replace(case.profile, samples=1) if case.profile and is_profiled else None,
            sanitize=tuple(tool for tool in self.case.sanitize if tool in reports and reports[tool].clean),
        )

    def mark(self, grade: Grade, result: CellResult) -> None:
        """All but its kernels' results."""
        seen = result.observed
        reports = list(seen.sanitize.reports.values()) if seen.sanitize else []
        errors = [error for each in reports for error in each.errors]
        # The sanitizer counts only where it found a fault in a kernel.
        deciding = [*ENDING_STAGES, *[Stage.SANITIZE] * any(error.kernel for error in errors)]
        for each in (each for each in result.findings if each.verdict in (Verdict.FAILED, Verdict.INCOMPLETE)):
            counts = each.stage in deciding or (each.stage, each.verdict) == (Stage.TRACE, Verdict.FAILED)
            grade.add(each.stage, each.verdict if counts else None, each.message)
        time, base = _gpu_time(seen.trace), _gpu_time(self.seen.trace)
        if seen.trace and base and not (seen.trace.kernels() or seen.trace.gap):
            grade.add(Stage.TRACE, Verdict.FAILED, "it launched no kernel")
        elif seen.run and result.stages[Stage.RUN].verdict is not Verdict.FAILED:
            self._check_output(grade, seen.run)
        elif grade.correct:
            grade.add(Stage.RUN, Verdict.INCOMPLETE, result.stages[Stage.RUN].reason)
        grade.builds = seen.build.exit == 0 if seen.build else None
        grade.sanitizer_clean = False if errors else (bool(reports) and all(each.clean for each in reports)) or None
        grade.gpu_time = round(time / base, 3) if time and base else None
        grade.claims = list(_claims(self.case, result))

    def check_results(self, record: Buffers, pieces: Sequence[Piece]) -> Problem | None:
        """Of one run of a submission."""
        if not record.launches and not any(each.kernel for each in record.results):
            return Verdict.FAILED, "no kernel computed a result"
        held = {each.result.contents.digest for each in pieces}
        # What was never copied back is no result, unless the solution copies nothing back either.
        is_held = self.wanted[0][1].result.origin == "held"
        pieces = [each for each in pieces if is_held or each.result.origin != "held"]
        tolerance = self.case.buffers.tolerance if self.case.buffers else None
        problem = PieceSearch(pieces, tolerance, _numbers(self._run.samples[0].stdout)).first_problem(self.wanted)
        if not problem and self._beside_flags - held:
            return Verdict.INCOMPLETE, "only flags come back, and what it leaves on the GPU is not the solution's"
        if not problem and _writes(self._record) and not _writes(record) and not record.unseen:
            if record.launches:
                return Verdict.FAILED, "its kernels changed no buffer, so the results were computed on the host"
            return Verdict.INCOMPLETE, "no kernel was given a buffer, so the results may come from the host"
        return problem

    def _check_output(self, grade: Grade, run: Run) -> None:
        """What is printed decides only where there is no result of a kernel and no output file."""
        case, is_printed = self.case, not (self.wanted or self.case.outputs)
        before, now = (
            replace(side, samples=[replace(each, stderr=[], stdout=each.stdout * is_printed) for each in side.samples])
            for side in (self._run, run)
        )
        found, old, new = compare_runs(case, before, now), _steady_lines(case, before), _steady_lines(case, now)
        if found.changes and case.compare.tolerance is None:
            found = compare_runs(replace(case, compare=replace(case.compare, tolerance=_ROUNDING)), before, now)
        failures = [line for each in run.samples for line in failures_in([*each.stdout, *each.stderr], case.compare)]
        if is_printed and all(_SUCCESS.search(line) and not (self._is_driven or _numbers([line])) for line in old):
            grade.add(Stage.RUN, Verdict.INCOMPLETE, "the solution prints no steady result to compare with")
        elif differences := [*found.changes, *(move for move in found.moves if not move.timed)]:
            if is_printed and not (found.unsteady or failures) and _is_reworded(old, new):
                grade.add(Stage.RUN, Verdict.INCOMPLETE, "it prints the solution's numbers, in other words")
            else:
                grade.add(Stage.RUN, Verdict.FAILED, "its output differs from the solution's")
            grade.findings += [Finding(stage=Stage.RUN, message=str(each), difference=each) for each in differences]
        elif failures:
            grade.add(Stage.RUN, Verdict.INCOMPLETE, f"it reports a failure: {failures[0]}")
        elif case.outputs and found.unchecked:
            grade.add(Stage.RUN, Verdict.INCOMPLETE, "not all of the solution's output files can be compared")
        elif line := next(self._with_other_numbers(run.samples[0].stdout), None):
            grade.add(Stage.RUN, Verdict.INCOMPLETE, f"the solution has other numbers in this line: {line}")

    def _with_other_numbers(self, lines: Sequence[str]) -> Iterator[str]:
        """The host may spoil a right result, and a computed "fall time 4.52 s" reads as a timing, but is steady."""
        compare, samples = self.case.compare, self._run.samples
        steady = set(_steady_lines(self.case, self._run))
        if len(samples) > 1 and not self.case.gpu:
            steady |= set.intersection(*(set(filter(_PRECISE.search, sample.stdout)) for sample in samples))
        printed, tolerance = _by_words(lines), compare.tolerance or _ROUNDING
        for words, alike in _by_words(samples[0].stdout).items():
            for old, new in zip(alike, printed[words], strict=False):
                pairs = zip(_numbers([old]), _numbers([new]), strict=False)
                is_same = all(math.isclose(*pair, rel_tol=tolerance, abs_tol=_ROUNDING) for pair in pairs)
                if old in steady and not (is_same or matches_any(compare.ignore + compare.measurements, old)):
                    yield new


def _by_words(lines: Sequence[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for line in lines:
        groups[_NUMBER.sub("", line)].append(line)
    return groups


def _writes(record: Buffers) -> bool:
    return any(argument.after for launch in record.launches for argument in launch.arguments)


def _steady_lines(case: Case, run: Run) -> list[str]:
    steady = set.intersection(*(set(sample.stdout) for sample in run.samples))
    lines = (line for line in run.samples[0].stdout if line in steady and line.strip())
    return [line for line in lines if not (_NUMBER.search(line) and has_measurements([[line]], case.compare))]


def _numbers(lines: Sequence[str]) -> list[float]:
    return [float(text.replace(",", "")) for text in _NUMBER.findall("\n".join(lines))]


def _is_reworded(old: Sequence[str], new: Sequence[str]) -> bool:
    """The numbers of one side are among the other's, in order, and more than a number or a line is different."""
    few, many = sorted((_numbers(old), _numbers(new)), key=len)
    has_new_words = set(_WORD.findall(" ".join(new))) - set(_WORD.findall(" ".join(old)))
    rest = iter(many)
    return bool(few and (has_new_words or few == many)) and all(number in rest for number in few)


def useful_sanitizers(case: Case, code: Inspect | None) -> Case:
    """racecheck sees only shared memory."""
    kernels = code.kernels if code else []
    shares = not kernels or any(each.resources.get("shared") or {"STS", "ST"} & each.mix.keys() for each in kernels)
    return replace(case, sanitize=tuple(tool for tool in case.sanitize if shares or tool != "racecheck"))


def _claims(case: Case, result: CellResult) -> Iterator[ClaimResult]:
    """One that names a kernel or a printed value which the submission calls otherwise is not broken."""
    cell, seen = replace(result.cell, case=case), result.observed
    arch, version = cell.target.arch if cell.target else None, seen.build.provenance.cuda if seen.build else None
    for claim in check_claims(claims_for(cell, version), case, seen, arch):
        expression = Expression(claim.check, case.values)
        try:
            for lookup in (each for each in expression.lookups if claim.holds is False and each.kernel != "*"):
                Lookups(case, seen, arch).value(lookup)
            for value in expression.values if claim.holds is False else ():
                read_samples(value, case.values, seen)
            yield claim
        except UsageError:
            yield replace(claim, holds=None)


def _gpu_time(trace: Trace | None) -> float:
    timed = (each.numbers for each in (trace.kernels() if trace else ()) if DURATION in each.numbers)
    return sum(median(numbers[DURATION]) * median(numbers["launches"]) for numbers in timed)
