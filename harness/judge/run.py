"""Judging a program's runs: how they ended, what they printed, and the files that they wrote."""

from collections.abc import Iterator, Sequence

from harness.judge.judgement import Comparison, Ending, Judgement, check_expectations
from harness.judge.output_format import Samples
from harness.judge.transcript import compare_transcripts, failures_in, has_measurements, unchecked_in
from harness.model.records import Run, Sample
from harness.model.settings import Case, Expectation
from harness.model.verdicts import Stage, Verdict
from harness.text import shorten

_LAST_LINES = 6


def judge_run(case: Case, run: Run, baseline: Run | None, expectations: Sequence[Expectation]) -> Judgement:
    judgement = Judgement(Stage.RUN)
    endings = [_ending(case, sample) for sample in run.samples]
    if case.waived is not None and all(sample.exit == case.waived and not sample.stopped for sample in run.samples):
        judgement.add(Verdict.SKIPPED, f"the program waived itself with exit status {case.waived}")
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
        _compare(judgement, case, baseline.samples, run.samples)
    return judgement


def unchecked_results(case: Case, run: Run) -> list[str]:
    """What varied from run to run, and so cannot be held to anything."""
    if all(sample == run.samples[0] for sample in run.samples) and not case.compare.ignore:
        return []
    texts = [prefix + text for prefix, texts in _streams(run.samples) for text in unchecked_in(texts, case.compare)]
    return texts + [_varies(name) for name, hashes in _binary_outputs(run.samples).items() if len(hashes) > 1]


def is_timed(case: Case, run: Run) -> bool:
    return bool(case.values) or any(has_measurements(texts, case.compare) for _, texts in _streams(run.samples))


def _ending(case: Case, sample: Sample) -> Ending:
    texts = [sample.stdout, sample.stderr, *(file.lines or [] for file in sample.outputs.values())]
    lines = [line for text in texts for line in text]
    return Ending(problem=_problem(case, sample, texts), lines=lines, exit=sample.exit, signal=sample.signal)


def _problem(case: Case, sample: Sample, texts: Samples) -> str | None:
    if sample.stopped:
        return sample.stopped
    if sample.exit != 0:
        return f"the program {_end(sample)}"
    if failures := [line for text in texts if text for line in failures_in(text, case.compare)]:
        return (
            f'the program exited 0 but printed "{shorten(failures[0].strip())}"'
            " (if that is meant, name it in expect or compare.not_failures)"
        )
    missing = [name for name in case.outputs if name not in sample.outputs]
    return f"the program did not write {missing[0]}" if missing else None


def _end(sample: Sample) -> str:
    return f"was killed by {sample.signal}" if sample.signal else f"exited with status {sample.exit}"


def _add_failure(judgement: Judgement, samples: Sequence[Sample], endings: Sequence[Ending]) -> None:
    for number, (sample, ending) in enumerate(zip(samples, endings, strict=True), 1):
        if ending.problem:
            judgement.add(Verdict.FAILED, ending.problem + (f", in run {number}" if number > 1 else ""))
            last = [*sample.stdout[-_LAST_LINES:], *sample.stderr[-_LAST_LINES:]]
            if last and sample.exit != 0 and last != [ending.problem]:
                judgement.add(None, "its last lines:\n" + "\n".join(map(shorten, last)))
            return


def _streams(samples: Sequence[Sample]) -> Iterator[tuple[str, list[list[str]]]]:
    """Each text that the runs gave, with the words that go before a finding about it."""
    yield "", [sample.stdout for sample in samples]
    yield "stderr: ", [sample.stderr for sample in samples]
    for name in samples[0].outputs:
        texts = [file.lines for sample in samples if (file := sample.outputs.get(name)) and file.lines is not None]
        if len(texts) == len(samples):
            yield f"{name}: ", texts


def _binary_outputs(samples: Sequence[Sample]) -> dict[str, set[str]]:
    texts = dict(_streams(samples))
    return {name: _hashes(samples, name) for name in samples[0].outputs if f"{name}: " not in texts}


def _hashes(samples: Sequence[Sample], name: str) -> set[str]:
    return {sample.outputs[name].sha256 if name in sample.outputs else "" for sample in samples}


def _varies(name: str) -> str:
    return f"{name}: its bytes differ from run to run"


def _compare(judgement: Judgement, case: Case, before: Sequence[Sample], now: Sequence[Sample]) -> None:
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
        if f"{name}: " not in old_texts or f"{name}: " not in new_texts:
            judgement.add_comparison(_compare_bytes(name, _hashes(before, name), _hashes(now, name)))


def _compare_bytes(name: str, before: set[str], now: set[str]) -> Comparison:
    if "" in before or "" in now:
        return Comparison(changes=[f"{name} is {'a new' if '' in before else 'no longer an'} output"])
    if len(before) > 1:
        return Comparison(unchecked=[_varies(name)])
    if len(now) > 1:
        return Comparison(changes=[f"{_varies(name)}, and did not before"], unsteady=True)
    return Comparison(changes=[] if now == before else [f"{name}: its bytes differ from the baseline's"])
