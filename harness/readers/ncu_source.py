"""ncu's source page (`--page source --print-source sass --csv`): what each instruction of a kernel did."""

from typing import NamedTuple

from harness.readers.kernel_names import normalise
from harness.text import lazy_regex, split_csv_line, split_lines

_ADDRESS = lazy_regex("0x[0-9a-f]{1,16}")
# ncu leaves out a column that no instruction has a value in.
_COLUMNS = (
    *("Instructions Executed", "Thread Instructions Executed"),
    *("L2 Theoretical Sectors Global", "L2 Theoretical Sectors Global Ideal"),
    *("L1 Wavefronts Shared", "L1 Wavefronts Shared Ideal"),
)


class CountedInstruction(NamedTuple):
    """`executed` counts warps. An ideal is what the same access would need if it were laid out well."""

    offset: int
    text: str
    executed: int
    threads: int
    sectors: int
    ideal_sectors: int
    wavefronts: int
    ideal_wavefronts: int


def read_source_page(text: str) -> dict[str, list[CountedInstruction]]:
    """The first launch of each kernel, by its name. It must have been printed in the C locale."""
    kernels: dict[str, list[CountedInstruction]] = {}
    code: list[CountedInstruction] = []
    header: list[str] = []
    start = 0
    for cells in (split_csv_line(line, ",") for line in split_lines(text)):
        match cells:
            case ["Kernel Name", name, *_]:
                kernels.setdefault(normalise(name), code := [])
            case ["Address", "Source", *_]:
                header = cells
            case [address, source, *_] if _ADDRESS.fullmatch(address) and len(cells) == len(header):
                start = start if code else int(address, 16)
                row = dict(zip(header, cells, strict=True))
                counts = (int(row[name]) if row.get(name, "").isdecimal() else 0 for name in _COLUMNS)
                code.append(CountedInstruction(int(address, 16) - start, " ".join(source.split()), *counts))
    return {name: code for name, code in kernels.items() if any(each.executed for each in code)}
