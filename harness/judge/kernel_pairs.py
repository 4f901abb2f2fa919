"""Which kernel of one build is which of another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from harness.model.records import Inspect, Kernel
from harness.readers.kernel_names import function_name, short_name, shortest_names, unqualified, without_number
from harness.readers.listings import UNREACHED
from harness.text import shorten

NAME_WIDTH = 120

_Key = Callable[[Kernel], Hashable]


def pair_kernels(before: Inspect, now: Inspect) -> tuple[list[tuple[Kernel, Kernel]], list[Kernel], list[Kernel]]:
    """Pairs each kernel with its old version, even if renamed. Also returns the removed and the added kernels."""
    keys: list[_Key] = [
        # A new variant takes the number of a later one.
        lambda kernel: (without_number(kernel.name), kernel.arch, kernel.code or kernel.name, kernel.launched_by),
        lambda kernel: (without_number(kernel.name), kernel.arch, kernel.code or kernel.name),
        lambda kernel: (without_number(kernel.name), kernel.arch, kernel.launched_by or kernel.name),
        lambda kernel: (kernel.name, kernel.arch),
        lambda kernel: (short_name(kernel.name), kernel.arch),
        lambda kernel: (function_name(kernel.name), kernel.arch),
        lambda kernel: (kernel.code or kernel.name, kernel.arch, kernel.name == UNREACHED),
    ]
    pairs, gone, come = _pair(before.kernels, now.kernels, keys)
    # Where one kernel went and one came, it is taken to be a rename with an edit.
    if len({kernel.name for kernel in gone} - {UNREACHED}) == len({kernel.name for kernel in come} - {UNREACHED}) == 1:
        renamed, gone, come = _pair(gone, come, [lambda kernel: (kernel.arch, kernel.name == UNREACHED)])
        pairs += renamed
    return pairs, gone, come


def pair_with_instances(before: Inspect, now: Inspect) -> list[tuple[Kernel, Kernel]]:
    """A pair for each of today's kernels. A kernel that became a template is paired with each of its instances.

    An added kernel is paired with an empty one that spills nothing, unless only its architecture is new.
    """
    pairs, gone, come = pair_kernels(before, now)
    functions: defaultdict[tuple[str, str], list[Kernel]] = defaultdict(list)
    for old in (*gone, *(old for old, new in pairs if old.name != new.name)):
        functions[function_name(old.name), old.arch].append(old)
    known = {kernel.name for kernel in before.kernels}
    for new in (kernel for kernel in come if kernel.arch in before.embedded or kernel.name not in known):
        empty = Kernel(name=new.name, arch=new.arch, resources={"spill_stores": 0, "spill_loads": 0})
        match functions[function_name(new.name), new.arch]:
            case [only]:
                pairs.append((only, new))
            case several:
                # Nothing tells which instance it was, so it may spill as much as any did.
                for name in empty.resources:
                    empty.resources[name] = max((each.resources.get(name, 0) for each in several), default=0)
                pairs.append((empty, new))
    return pairs


def match_across_builds(a: Inspect, b: Inspect) -> tuple[list[tuple[Kernel, Kernel]], list[Kernel], list[Kernel]]:
    """Between versions, a library moves its kernels to other namespaces and gives them other template arguments."""

    def function(kernel: Kernel) -> str:
        return unqualified(function_name(kernel.name))

    def is_ptx(kernel: Kernel) -> bool:
        return kernel.arch.startswith("compute_")

    keys: list[_Key] = [
        lambda kernel: (kernel.name, kernel.arch),
        lambda kernel: (function(kernel), kernel.arch),
        lambda kernel: (kernel.name, is_ptx(kernel)),
        lambda kernel: (function(kernel), is_ptx(kernel)),
    ]
    return _pair(a.kernels, b.kernels, keys)


def _pair(
    old: list[Kernel], new: list[Kernel], keys: Sequence[_Key]
) -> tuple[list[tuple[Kernel, Kernel]], list[Kernel], list[Kernel]]:
    """Pairs by each key in turn, and what is left of each side. Groups of unequal size are not paired."""
    pairs: list[tuple[Kernel, Kernel]] = []
    for key in keys:
        groups: defaultdict[Hashable, tuple[list[Kernel], list[Kernel]]] = defaultdict(lambda: ([], []))
        for side, kernels in enumerate((old, new)):
            for kernel in kernels:
                groups[key(kernel)][side].append(kernel)
        old, new = [], []
        for before, after in groups.values():
            if len(before) == len(after):
                pairs += zip(before, after, strict=True)
            else:
                old += before
                new += after
    return pairs, old, new


def labeller(kernels: list[Kernel]) -> Callable[[Kernel], str]:
    """A function that gives each kernel the shortest label that is unique."""
    names = shortest_names(kernel.name for kernel in kernels)
    several_architectures = len({kernel.arch for kernel in kernels}) > 1

    def label(kernel: Kernel) -> str:
        name = shorten(names[kernel.name], NAME_WIDTH)
        return f"{name} ({kernel.arch})" if several_architectures else name

    return label
