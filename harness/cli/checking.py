"""What the commands that check cells share: their options, and how they report."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness.cli.reporting import add_report_options
from harness.cli.selecting import add_selection_options, selection_of
from harness.errors import UsageError
from harness.files import writable_file
from harness.machine.runners.choose import RUNNER_NAMES
from harness.model.results import Results
from harness.model.verdicts import LAST_STAGE, Stage
from harness.pipeline.check import AfterBuilding, ThisMachine, check_project
from harness.pipeline.machine import Machine, Options, cores, denied_features
from harness.pipeline.result_writer import ResultWriter
from harness.pipeline.resume import catch_up, earlier_results
from harness.progress import Progress
from harness.project.load import Project, load_project, source_reader
from harness.release.causes import with_diagnoses
from harness.reports.live import terminal_progress

_MOST_JOBS = 4096


def add_build_options(parser: argparse.ArgumentParser, *, cases: bool = True) -> None:
    add_selection_options(parser, cases=cases)
    parser.add_argument("--runner", choices=RUNNER_NAMES, default="auto", help="where to build and run (default: auto)")
    parser.add_argument(
        "--jobs", "-j", type=_jobs, metavar="N", help="number of parallel builds (default: one for each core)"
    )
    parser.add_argument("--no-cache", action="store_true", help="ignore the build cache, and build everything again")
    parser.set_defaults(until=LAST_STAGE, deny=None, against=None, force=False, approved=False)


def add_build_only_option(parser: argparse._ActionsContainer, summary: str) -> None:
    parser.add_argument("--build-only", dest="until", action="store_const", const=Stage.INSPECT, help=summary)


def add_stage_options(parser: argparse.ArgumentParser) -> None:
    stop = parser.add_mutually_exclusive_group()
    add_build_only_option(stop, "build and inspect; run nothing")
    stop.add_argument("--until", type=Stage, choices=list(Stage), help="stop after this stage")
    parser.add_argument(
        "--deny", action="append", metavar="FEATURE", help="skip cases that need this feature, such as managed-memory"
    )
    parser.set_defaults(until=LAST_STAGE)


def add_check_options(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser)
    add_stage_options(parser)
    parser.add_argument("--on", metavar="PLACE", help="build here, and run on ssh://[USER@]HOST[:PORT] or slurm")
    parser.add_argument(
        "--far-runner", choices=RUNNER_NAMES, help="the runner on the machine of --on (default: as --runner)"
    )
    parser.add_argument(
        "--results", type=writable_file, metavar="FILE", help="save the full results, for accept and report"
    )
    parser.set_defaults(resume=False)
    add_report_options(parser)


def add_against_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--against", metavar="REV", help="build this git revision too, and fail only on what is worse")
    parser.add_argument("--force", action="store_true", help="with --against, check unchanged cases too")
    parser.add_argument(
        "--approved", action="store_true", help="with --against, list what is worse or loosened, and let it pass"
    )


def add_bundle_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bundle", type=Path, metavar="BUNDLE", help="run a bundle that `pack` built; no project is needed"
    )


def _jobs(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MOST_JOBS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {_MOST_JOBS}")
    return int(text)


def options_of(args: argparse.Namespace, command: str) -> Options:
    deny = denied_features(args.deny or ())
    if command != "record" and (args.force or args.approved) and not args.against:
        flag = "--force" if args.force else "--approved"
        raise UsageError(f"{flag} works only with --against", "leave it out, or add --against REV")
    return Options(
        command=command,
        runner=args.runner,
        jobs=args.jobs or cores(),
        use_cache=not args.no_cache,
        until=args.until,
        deny=deny,
        against=args.against,
        force=args.force,
        approved=args.approved,
    )


def check(
    args: argparse.Namespace, command: str, after_building: AfterBuilding | None = None
) -> tuple[Project, Results]:
    """Check the project that the current folder belongs to, and store the results if the command does."""
    from harness.release.toolkit_headers import header_lookup

    if args.far_runner and args.on is None:
        raise UsageError("--far-runner works only with --on", "add --on, or use --runner")
    options, progress = options_of(args, command), terminal_progress()
    project = load_project()
    diagnose = partial(with_diagnoses, source_line=source_reader(project.root), lookup=header_lookup(project.root))
    writer = ResultWriter(options, progress, results_file=args.results, root=project.root, diagnose=diagnose)
    if args.resume:
        writer.carry(catch_up(project, earlier_results(args.results)))
    with writer.guarding():
        results = check_project(
            project,
            selection_of(args),
            options,
            progress,
            writer,
            resume=args.resume,
            where=_where(args, options, progress),
            after_building=after_building,
        )
        if command in ("verify", "release") and not args.against:
            _note_what_is_unseen(project, results)
        return project, writer.finish(results)


def _where(args: argparse.Namespace, options: Options, progress: Progress) -> Callable[[Project, Machine], ThisMachine]:
    if args.on is None:
        return ThisMachine
    from harness.pipeline.remote.check import OtherMachine, find_remote
    from harness.pipeline.remote.messages import Request

    runner = args.far_runner or args.runner
    request = Request(
        command=options.command, runner=runner, jobs=args.jobs, until=args.until, deny=sorted(options.deny)
    )
    return partial(OtherMachine, find_remote(args.on, progress), request)


def _note_what_is_unseen(project: Project, results: Results) -> None:
    from harness.pipeline.coverage import coverage_note, uncompiled_sources

    results.uncompiled = uncompiled_sources(project, results.cells)
    results.notes += [coverage_note(results.uncompiled)] if results.uncompiled else []
    if project.settings.copied:
        from harness.adopt.origins import changed_origins

        results.notes += changed_origins(project)


def check_bundled(args: argparse.Namespace, command: str) -> Results:
    from harness.pipeline.remote.bundle import check_bundle

    if args.on is not None or args.far_runner:
        raise UsageError("--bundle cannot be used with --on", "leave out --bundle; --on builds and sends its own")
    if args.against:
        raise UsageError(
            "--against cannot be used with --bundle, which holds its own baselines", "give --against to pack instead"
        )
    reports = (args.results or args.bundle).resolve().with_suffix(".profiles")
    options, progress = options_of(args, command), terminal_progress()
    writer = ResultWriter(options, progress, results_file=args.results)
    earlier = earlier_results(args.results) if args.resume else None
    with writer.guarding():
        results = writer.finish(
            check_bundle(args.bundle, selection_of(args), options, progress, reports, writer, earlier)
        )
    if args.results and not any(result.baseline.revision for result in results.cells):
        results.notes.append(f"in the checkout, keep these with: cuda-evidence accept --results {args.results.name}")
    return results
