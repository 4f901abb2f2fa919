"""Judging a program's runs: how they ended, what they printed, and the files that they wrote."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.judge.judgement import ExitReport, Judgement, check_expectations
from harness.judge.output.failure_words import says_no_script
from harness.judge.output.formats.detect import Samples
from harness.judge.output.imported import compare_with_imported
from harness.judge.output.large_files import compare_files, varies
from harness.judge.output.transcript import compare_transcripts, failures_in, has_measurements, unchecked_in
from harness.model.records import Run, Sample
from harness.model.settings import Case, Expectation
from harness.model.verdicts import Stage, Verdict
from harness.text import shorten

_LAST_LINES = 6


def judge_run(case: Case, run: Run, baseline: Run | None, expectations: Sequence[Expectation]) -> Judgement:
    judgement = Judgement(Stage.RUN)
    if run.provenance.imported:
        # A transcript does not hold the files that the program wrote.
        case = replace(case, outputs=())
    first = _ending(case, run.samples[0])
    endings = [first if sample == run.samples[0] else _ending(case, sample) for sample in run.samples]
    if case.waived is not None and all(_waives(sample, case.waived) for sample in run.samples):
        judgement.add(Verdict.SKIPPED, f"the program waived the run with exit status {case.waived}")
        return judgement
    # A hang is never the failure that was expected, whatever was printed before it.
    if expectations and not any(sample.stopped for sample in run.samples):
        check_expectations(judgement, expectations, endings)
    if judgement.expected is None:
        _add_failure(judgement, run.samples, endings)
    if judgement.verdict is Verdict.FAILED:
        return judgement
    if baseline is None:
        judgement.unchecked = unchecked_results(case, run)
    else:
        _compare(judgement, case, baseline, run)
    return judgement


def compare_runs(case: Case, baseline: Run, run: Run) -> Judgement:
    """What differs, whether or not either run failed."""
    judgement = Judgement(Stage.RUN)
    _compare(judgement, case, baseline, run)
    return judgement


def _waives(sample: Sample, status: int) -> bool:
    """sh, python and make exit with 2, the usual waiver, when they have no script to run."""
    return sample.exit == status and not sample.stopped and not any(map(says_no_script, sample.stderr[-2:]))


def unchecked_results(case: Case, run: Run) -> list[str]:
    """What varied from run to run, and so cannot be checked."""
    texts = [
        prefix + text
        for prefix, texts in _streams(run.samples)
        if any(texts)
        for text in unchecked_in(texts, case.compare)
    ]
    return texts + [varies(name) for name, hashes in _binary_outputs(run.samples).items() if len(hashes) > 1]


def is_timed(case: Case, run: Run) -> bool:
    return bool(case.values) or any(has_measurements(texts, case.compare) for _, texts in _streams(run.samples))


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
    if failures := [line for text in texts for line in failures_in(text, case.compare)]:
        return (
            f'the program exited 0 but printed "{shorten(failures[0].strip())}"'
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


def _prefix(name: str) -> str:
    """The words before a finding about an output file. They also key its text, so they must differ from stderr's."""
    return "./stderr: " if name == "stderr" else f"{name}: "


def _streams(samples: Sequence[Sample]) -> Iterator[tuple[str, list[list[str]]]]:
    """Each text that the runs gave, with the words that go before a finding about it."""
    yield "", [sample.stdout for sample in samples]
    yield "stderr: ", [sample.stderr for sample in samples]
    for name in samples[0].outputs:
        texts = [file.lines for sample in samples if (file := sample.outputs.get(name)) and file.lines is not None]
        if len(texts) == len(samples):
            yield _prefix(name), texts


def _binary_outputs(samples: Sequence[Sample]) -> dict[str, set[str]]:
    texts = dict(_streams(samples))
    return {name: _hashes(samples, name) for name in samples[0].outputs if _prefix(name) not in texts}


def _hashes(samples: Sequence[Sample], name: str) -> set[str]:
    return {sample.outputs[name].sha256 if name in sample.outputs else "" for sample in samples}


def _compare(judgement: Judgement, case: Case, baseline: Run, run: Run) -> None:
    if baseline.provenance.imported:
        compare_with_imported(judgement, case, baseline, run)
        return
    before, now = baseline.samples, run.samples
    ended = dict.fromkeys(map(_end, before))
    judgement.add_changes(
        f"the program {end}; before, it {next(iter(ended))}"
        for end in dict.fromkeys(map(_end, now))
        if end not in ended
    )
    old_texts, new_texts = dict(_streams(before)), dict(_streams(now))
    for prefix, texts in new_texts.items():
        if prefix in old_texts and (any(texts) or any(old_texts[prefix])):
            judgement.add_comparison(compare_transcripts(old_texts[prefix], texts, case.compare), prefix)
    for name in dict.fromkeys([*before[0].outputs, *now[0].outputs]):
        if _prefix(name) not in old_texts or _prefix(name) not in new_texts:
            old, new = ([sample.outputs.get(name) for sample in samples] for samples in (before, now))
            judgement.add_comparison(compare_files(name, old, new, case.compare))
