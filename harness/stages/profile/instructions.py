"""The counters of each instruction of a few kernels, to explain a slowdown. They never become evidence."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.errors import Unavailable
from harness.judge.slowdown import Counters
from harness.machine.launch import Launch
from harness.machine.runners.base import Command
from harness.machine.toolkits.cuda.tools import Tool, with_tool
from harness.machine.toolkits.toolkit import tool_output
from harness.model.metrics import ACHIEVED_OCCUPANCY
from harness.model.settings import ProfileSettings
from harness.readers.ncu_source import read_source_page
from harness.stages.profile.ncu import collect, without_user_files

_PAGE = ("--page", "source", "--print-source", "sass", "--csv", "--print-units", "base")
_REMEDY = "try another ncu with CUDA_EVIDENCE_NCU"


def count_instructions(launch: Launch, kernels: Sequence[str]) -> dict[str, Counters]:
    """Of the first launch of each, in one run of the program."""
    settings = ProfileSettings(metrics=(ACHIEVED_OCCUPANCY,), sections=("SourceCounters",), kernels=tuple(kernels))
    report = launch.scratch / "instructions.ncu-rep"
    launch.scratch.mkdir(parents=True, exist_ok=True)
    profile = collect(launch, replace(settings, timeout=launch.cell.case.timeout + 60), report)

    def source_page(tool: Tool) -> str:
        argv = (tool.program, *without_user_files(tool.release), "--import", str(report), *_PAGE)
        command = Command(argv=argv, cwd=launch.scratch, env={"LC_ALL": "C"}, output_limit=1 << 28)
        sandbox = replace(launch.sandbox, mounts=(*launch.sandbox.mounts, *tool.mounts))
        return launch.scrub(tool_output("ncu", launch.runner.run(command, sandbox), _REMEDY))

    code = read_source_page(with_tool("ncu", launch, source_page))
    occupancy = {each.name: each.metrics[ACHIEVED_OCCUPANCY].samples[0] for each in profile.kernels}
    if missing := [name for name in kernels if name not in code or name not in occupancy]:
        raise Unavailable(f"ncu counted no instruction of {missing[0]}", _REMEDY)
    return {name: Counters(code[name], occupancy[name]) for name in kernels}
