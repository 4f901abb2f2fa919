"""Whether a toolkit can build for a cell, and whether what was built suits it."""

from harness.errors import NotApplicable
from harness.evidence.records import Build, Inspect
from harness.plan.cell import Cell
from harness.toolkits.toolkit import Toolkit

# A program that links one of these may load or compile its kernels as it runs, or use a library's alone.
_SUPPLIERS_OF_KERNELS = ("libcuda.", "libnvrtc", "libcublas", "libcufft", "libcurand", "libcusolver", "libcusparse")


def require_architectures(cell: Cell, toolkit: Toolkit) -> None:
    for name in cell.code:
        if name.replace("compute_", "sm_") not in toolkit.architectures:
            raise NotApplicable(f"{toolkit.compiler_version} cannot build for {name}")


def misfit_of(cell: Cell, build: Build, inspected: Inspect) -> str | None:
    """Why a program whose project chose its own architectures is not the one that the cell stands for."""
    from harness.judge.compatibility import predict

    case, embedded = cell.case, inspected.embedded
    if not embedded:
        if case.build and case.gpu and not any(name.startswith(_SUPPLIERS_OF_KERNELS) for name in build.libraries):
            return f"{case.build.program} holds no device code; see that the build does not fall back to the CPU"
        return None
    remedy = "pass {arch} or {cc} in build.args" if case.build else "take the architecture out of flags"
    if case.code:
        absent = ", ".join(name for name in case.code if name not in embedded)
        return f"the program embeds {', '.join(embedded)} and lacks {absent}; {remedy}" if absent else None
    if cell.target is None:
        return None
    prediction = predict(embedded, cell.target.arch, None, None)
    return f"{prediction.explanation}; {remedy}" if prediction.error else None
