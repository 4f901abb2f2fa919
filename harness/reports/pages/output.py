"""The regions that show text as it was recorded: `transcript` and `command`."""

from harness.evidence.codec import transcript_of
from harness.judge.build import spell
from harness.model.records import Run
from harness.model.verdicts import Stage
from harness.reports.pages.markup import code, fenced, plain
from harness.reports.pages.reference import Reference, absent, caption, framed
from harness.text import split_lines


def transcript(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.RUN)
    build, run = recorded.evidence.build, recorded.evidence.run
    if run:
        lines = split_lines(transcript_of(run))
        return framed(recorded, [Stage.RUN], fenced(lines) if lines else [], caption(_run_in_words(run, lines), run))
    if build and build.expected:
        return framed(
            recorded,
            [Stage.BUILD],
            fenced(map(spell, build.errors)),
            caption("The build fails, as it is meant to,", build),
        )
    return absent(recorded, Stage.RUN)


def command(reference: Reference) -> list[str]:
    """The compile command; for a case with nothing to build, the one that ran."""
    recorded = reference.one_cell(Stage.BUILD)
    stage = Stage.BUILD if recorded.cell.toolkit else Stage.RUN
    if (record := recorded.evidence.get(stage)) is None:
        return absent(recorded, stage)
    return framed(recorded, [stage], fenced(record.provenance.commands, "sh"))


def _run_in_words(run: Run, lines: list[str]) -> str:
    sample = run.samples[0]
    program = " ".join(map(code, run.provenance.commands)) or "the program"
    words = f"Output of {program}" if lines else f"No output from {program}"
    if sample.exit == 0:
        return words
    ending = plain(sample.signal or f"exit status {sample.exit}")
    return f"{words}, which ends with {ending}{' as it is meant to' if run.expected else ''},"
