"""Judging a program's runs: how they ended, what they printed, and the files that they wrote."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.judge.expected import steady_parts, uncovered
from harness.judge.judgement import Comparison, ExitReport, Judgement, check_expectations, meets
from harness.judge.observation import Observation
from harness.judge.output.description import in_base_unit
from harness.judge.output.failure_text import refusals
from harness.judge.output.failure_words import NO_SCRIPT
from harness.judge.output.formats.detect import Samples, read_document
from harness.judge.output.formats.document import Document, Role
from harness.judge.output.large_files import compare_files
from harness.judge.output.streams import STDERR, STDOUT, baseline_streams, file_stream, streams_of
from harness.judge.output.transcript import compare_transcripts, describe, failures_in, has_measurements
from harness.model.compatibility import explain_no_kernel_image
from harness.model.numbers import Number
from harness.model.records import Evidence, Run, Sample
from harness.model.settings import Case, CaseSettings, Expectation
from harness.model.verdicts import Stage, Verdict
from harness.text import shorten

_LAST_LINES = 6


def check(seen: Observation) -> Judgement:
    judgement, case, run = Judgement(Stage.RUN), seen.cell.case, seen.observed.run
    assert run
    if run.provenance.imported:
        # A transcript does not hold the files that the program wrote.
        case = replace(case, outputs=())
    first = _ending(case, run.samples[0])
    endings = [first if sample == run.samples[0] else _ending(case, sample) for sample in run.samples]
    if case.waived is not None and all(_waives(sample, case.waived) for sample in run.samples):
        judgement.add(Verdict.SKIPPED, f"the program waived the run with exit status {case.waived}")
        return judgement
    # A hang is never the failure that was expected, whatever was printed before it.
    if (expectations := seen.expectations(Stage.RUN)) and not any(sample.stopped for sample in run.samples):
        _check_expected(judgement, case, run, expectations, endings)
    else:
        _add_failure(judgement, run.samples, endings)
    if judgement.verdict is Verdict.SAME and not judgement.expected and _skipped_every_test(run.samples[0]):
        remedy = "run it where its tests can run, or give the case `needs` or `waived`"
        judgement.add(Verdict.INCOMPLETE, f"every test was skipped, so nothing was checked; {remedy}")
    if judgement.verdict is Verdict.FAILED and seen.arch:
        embedded = seen.observed.inspect.embedded if seen.observed.inspect else []
        if why := explain_no_kernel_image([*run.samples[-1].stdout, *run.samples[-1].stderr], embedded, seen.arch):
            judgement.add(None, why)
    judgement.unchecked += _masked_values({*case.pass_env, *seen.secret_names}, run.samples[0])
    return judgement


def _masked_values(names: set[str], sample: Sample) -> Iterator[str]:
    texts = (sample.stdout, sample.stderr, *(file.lines or [] for file in sample.outputs.values()))
    for name in sorted(names):
        if any(f"<{name}>" in line for text in texts for line in text):
            yield f"the value of {name} is masked, so a change in it is not seen; if it is no secret, move it to env"


def _check_expected(
    judgement: Judgement, case: Case, run: Run, expectations: Sequence[Expectation], endings: Sequence[ExitReport]
) -> None:
    may_yet_show = len(run.samples) < case.samples and not run.provenance.imported
    check_expectations(judgement, expectations, endings, may_yet_show=may_yet_show)
    if judgement.expected is None:
        return _add_failure(judgement, run.samples, endings)
    for sample, ending in zip(run.samples, endings, strict=True):
        met = [each for each in expectations if meets(ending, each)]
        if other := next(uncovered(case, sample, met), None) if met else ending.problem:
            judgement.add(Verdict.FAILED, f"beside the expected failure, {other}; if that is meant, add it to expect")
            judgement.expected = None
            break
    return None


def compare(seen: Observation) -> Comparison:
    assert seen.baseline.run and seen.observed.run
    if not any(each.sometimes for each in seen.expectations(Stage.RUN)):
        return compare_runs(seen.cell.case, seen.baseline.run, seen.observed.run)
    comparison = compare_runs(seen.cell.case, *steady_parts(seen.baseline.run, seen.observed.run, seen.cell.case))
    comparison.unchecked.append(
        "a failure shows in only some runs, so only the lines that all recorded runs had are compared"
    )
    return comparison


def numbers(evidence: Evidence, case: CaseSettings) -> Iterator[Number]:
    """The measurements that the program printed. A label that recurs is numbered."""
    assert evidence.run
    streams = [texts for name, texts in streams_of(evidence.run.samples).items() if name in (STDOUT, STDERR)]
    seen: Counter[str] = Counter()
    for each in (each for texts in streams for line in describe(texts, case.compare) for each in line.measurements):
        seen[each.label] += 1
        name = each.label if seen[each.label] == 1 else f"{each.label} #{seen[each.label]}"
        yield replace(in_base_unit(each), name=name)


def compare_runs(case: Case, baseline: Run, run: Run) -> Comparison:
    comparison, before, now = Comparison(), baseline.samples, run.samples
    imported = baseline.provenance.imported
    old_texts, comparison.unchecked = baseline_streams(baseline, run)
    new_texts = streams_of(now)
    if not imported:
        ended = dict.fromkeys(map(_end, before))
        for end in (end for end in dict.fromkeys(map(_end, now)) if end not in ended):
            comparison.add(f"the program {end}; before, it {next(iter(ended))}")
    for stream, texts in new_texts.items():
        if stream in old_texts and (any(texts) or any(old_texts[stream])):
            found = compare_transcripts(old_texts[stream], texts, case.compare, imported=imported)
            comparison.include(found, stream.prefix)
    for name in dict.fromkeys([*before[0].outputs, *now[0].outputs]):
        if imported:
            comparison.unchecked.append(f"{name}: an imported transcript holds no files")
        elif file_stream(name) not in old_texts or file_stream(name) not in new_texts:
            old, new = ([sample.outputs.get(name) for sample in samples] for samples in (before, now))
            comparison.include(compare_files(name, old, new, case.compare))
    # Results that vary because their seeds were set free are no sign of a race.
    comparison.unsteady &= (baseline.seeds, run.seeds) != ("pinned", "free")
    return comparison


def _documents(sample: Sample) -> list[Document]:
    texts = (sample.stdout, sample.stderr, *(file.lines or [] for file in sample.outputs.values()))
    return [document for text in texts if (document := read_document(text))]


def tests_passed(evidence: Evidence) -> int:
    documents = _documents(evidence.run.samples[0]) if evidence.run else []
    results = [result.items for document in documents for result in document.results.values()]
    counted = sum(int(each.field.text) for items in results for each in items.values() if each.role is Role.PASSES)
    return counted or sum(items["outcome"].field.text == "passed" for items in results if "outcome" in items)


def _skipped_every_test(sample: Sample) -> bool:
    documents = _documents(sample)
    if not any(document.skipped for document in documents):
        return False
    results = [result.items for document in documents for result in document.results.values() if result.items]
    return all(
        items["outcome"].field.text == "skipped"
        if "outcome" in items
        else "passed" in items and not items["passed"].field.value
        for items in results
    )


def _waives(sample: Sample, status: int) -> bool:
    """sh, python and make exit with 2, the usual waiver, when they have no script to run."""
    return sample.exit == status and not sample.stopped and not any(map(NO_SCRIPT.search, sample.stderr[-2:]))


def unchecked_results(case: Case, run: Run) -> list[str]:
    """What varied from run to run, and so cannot be checked."""
    return compare_runs(case, Run(samples=run.samples), run).unchecked


def is_timed(case: Case, run: Run) -> bool:
    return bool(case.values) or any(has_measurements(texts, case.compare) for texts in streams_of(run.samples).values())


def _ending(case: Case, sample: Sample) -> ExitReport:
    files = (file.outline.ends if file.outline else file.lines or [] for file in sample.outputs.values())
    texts = [text for text in (sample.stdout, sample.stderr, *files) if text]
    lines = texts[0] if len(texts) == 1 else [line for text in texts for line in text]
    return ExitReport(problem=_problem(case, sample, texts), lines=lines, exit=sample.exit, signal=sample.signal)


def _problem(case: Case, sample: Sample, texts: Samples) -> str | None:
    if sample.stopped:
        return sample.stopped
    if sample.exit != 0:
        return f"the program {_end(sample)}"
    if found := [line for text in texts for line in failures_in(text, case.compare)] or refusals(texts, case.compare):
        return (
            f'the program exited 0 but printed "{shorten(found[0].strip())}"'
            " (if that is intended, list it in expect or compare.not_failures)"
        )
    missing = [name for name in case.outputs if name not in sample.outputs]
    return f"the program did not write {missing[0]}" if missing else None


def _end(sample: Sample) -> str:
    return f"was killed by {sample.signal}" if sample.signal else f"exited with status {sample.exit}"


def _add_failure(judgement: Judgement, samples: Sequence[Sample], endings: Sequence[ExitReport]) -> None:
    for number, (sample, ending) in enumerate(zip(samples, endings, strict=True), 1):
        if ending.problem:
            judgement.add(Verdict.FAILED, ending.problem + (f", in run {number}" if number > 1 else ""))
            last = [*sample.stdout[-_LAST_LINES:], *sample.stderr[-_LAST_LINES:]]
            if last and sample.exit != 0 and last != [ending.problem]:
                judgement.add(None, "its last lines:\n" + "\n".join(map(shorten, last)))
            return
