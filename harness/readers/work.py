"""The kinds of work that a kernel's instructions do, in SASS or PTX."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from harness.text import lazy_regex

# Each kind's words, if a reader is told of it, and how its instructions begin. The first that fits decides.
KINDS = {
    "double": ("double-precision instructions", r"D(?:ADD|MUL|FMA|SETP?|MNMX)\b|(?:add|sub|mul|fma|div)\S*\.f64\b"),
    "rounding": ("", r"F2F\.F32\.F64\b|cvt\S*\.f32\.f64\b"),
    "tensor": (
        "tensor-core instructions",
        r"[A-Z]+MMA\b|(?:w|wg|wmma\.|tcgen05\.)?mma(?:_async)?\b(?!\.(?:load|store))",
    ),
    "global_load": ("global loads", r"LD(?:G|GSTS)?\b|ld\.global"),
    "global_store": ("global stores", r"STG?\b|st\.global"),
    "shared_load": ("shared loads", r"LDS\b"),
    "shared_store": ("shared stores", r"STS\b"),
    "local": ("local-memory accesses", r"(?:LDL|STL)\b"),
    "store": ("other stores", r"(?:SU(?:ST|RED|ATOM)|U(?:TMA|BLK)(?:STG|RED\w*|CP)|sust|st(?!\S*\.(?:sh|lo|pa)))\b"),
    "shared_atomic": ("shared atomics", r"ATOMS\b|(?:atom|red)\S*\.shared"),
    "atomic": ("atomics", r"(?:ATOMG?|REDG?|atom|red)\b"),
    "barrier": ("barriers", r"BAR\b"),
    # A 32-bit division begins with a rounded-up conversion. The others call a routine of ptxas's own.
    "division": ("slow divisions", r"I2F\S*\.RP\b|CALL.*__cuda_sm\w*_(?:div|rem|rcp|dblrcp)"),
    "call": ("calls", r"CALL\S* (?!\.L|.*__cuda_sm)"),
}
_KIND = lazy_regex(r"(?:@\S+ )?(?:" + "|".join(f"(?P<{kind}>{start})" for kind, (_, start) in KINDS.items()) + ")")
_WIDTH = lazy_regex(r"(?:\.v(\d))?\.[USbfsu]?(8|16|32|64|128|256)\b")

# For each kind, how many instructions have each opcode. Accesses are counted by their width in bits instead.
Work = dict[str, dict[str, int]]


def classify(instruction: str) -> tuple[str, str] | None:
    """Its kind, with its opcode or width."""
    if not (found := _KIND.match(instruction)) or not (kind := found.lastgroup):
        return None
    mnemonic = instruction[found.start(kind) :].partition(" ")[0]
    if kind.endswith(("_load", "_store")):
        return kind, str(int(width[1] or 1) * int(width[2])) if (width := _WIDTH.search(mnemonic)) else "32"
    return kind, mnemonic.partition(".")[0]


def count_work(listing: Sequence[str]) -> Work:
    counts = Counter(filter(None, map(classify, listing)))
    # sinf and cosf reduce a huge argument with one double multiplication, which nobody asked for and few ever run.
    if counts and "__cudart_i2opi_f" in (text := "\n".join(listing)):
        for conversion, multiplication, rounding in (("I2F.F64.S64", "DMUL", "F2F"), ("cvt.rn.f64.s64", "mul", "cvt")):
            counts.subtract([("double", multiplication), ("rounding", rounding)] * text.count(conversion))
    work: Work = defaultdict(dict)
    for (kind, label), number in sorted((+counts).items()):
        work[kind][label] = number
    return dict(work)
