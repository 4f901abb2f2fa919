"""Numbers of one kind, such as the cells of a random matrix: if most of them are random, all are."""

from collections import Counter
from collections.abc import Sequence

from harness.judge.output.movement import has_band
from harness.judge.output.series import Series, SeriesKind, SharedRange

# A number with no more digits than this can repeat by chance.
FEW_DIGITS = 4
_MANY = 50


def pool(members: Sequence[Series]) -> None:
    """If enough members are random, mark as random those that were steady or close only by chance."""
    numeric = [
        each
        for each in members
        if each.kind in (SeriesKind.FACT, SeriesKind.ROUNDING, SeriesKind.RANDOM) and each.numeric
    ]
    varied = [each for each in numeric if each.kind is SeriesKind.RANDOM and not each.steady]
    share = len(varied) / max(1, len(numeric))
    if len(varied) < 2 or share < (0.1 if len(varied) > 2 else 0.5):
        return
    values = {value for each in varied for value in each.samples}
    least, most = min(values), max(values)
    joined = list(varied)
    for each in numeric:
        if each.kind is SeriesKind.RANDOM or each.declared:
            continue
        value, short = each.samples[0], each.fields[0].significant_digits <= FEW_DIGITS
        within = least - (most - least) <= value <= most + (most - least)
        likely = short or each.kind is SeriesKind.ROUNDING or (share >= 0.9 and len(numeric) >= _MANY)
        if (short and value in values) or (share >= 0.5 and within and likely):
            each.kind = SeriesKind.RANDOM
            joined.append(each)
    counts = Counter(value for each in joined for value in each.samples)
    shared = SharedRange(
        largest=max(map(abs, counts)),
        has_zero=0 in counts,
        is_tight=sum(map(has_band, varied)) >= len(varied) * 0.9,
        may_be_flat=(max(counts.values()) / counts.total()) ** (len(joined) - 1) > 1e-4,
    )
    for each in joined:
        each.pool = shared
