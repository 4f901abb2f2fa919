"""The `compare` region: the values of a sweep, of several cases or of several GPUs, side by side."""

from collections.abc import Collection, Sequence
from statistics import median
from urllib.parse import unquote

from harness.errors import UsageError
from harness.judge.expressions import Expression
from harness.model.numbers import Number
from harness.model.quantities import scale_for
from harness.model.verdicts import Stage
from harness.pages.markup import code, paragraphs, plain, table
from harness.pages.numbers import NOTHING, chosen_names, derived, formulas_of
from harness.pages.reference import Recorded, Reference, stale_note
from harness.text import in_words


def compare(reference: Reference) -> list[str]:
    """A row for each case and GPU. One case is turned, so that its GPUs are the columns."""
    cells = reference.every_cell()
    known = dict.fromkeys(name for each in cells for name in each.cell.case.values)
    names = chosen_names(reference.listed("names"), known, "value")
    formulas = {code(name): Expression(name, known, is_formula=True) for name in names}
    formulas |= {plain(title): formula for title, formula in formulas_of(reference, known).items()}
    if not formulas:
        raise UsageError("these cases name no values", "give them a `values` table, or give the marker derived=")
    stages = {stage for formula in formulas.values() for stage in formula.stages}
    having = [each for each in cells if any(map(each.evidence.get, stages))]
    if not having:
        return reference.absent(Stage.RUN)
    # A case that lacks a GPU's numbers still has its row, and so does a GPU that the marker names.
    gpus = {each.cell.target for each in (cells if "target" in reference.options else having)}
    done = {(each.cell.case.name, each.cell.target) for each in having}
    rows = [each for each in cells if each in having or (each.cell.case.name, each.cell.target) not in done]
    reference.shown = shown = reference.with_one_toolkit([each for each in rows if each.cell.target in gpus])
    labels = _labels(shown)
    columns = {title: _column(formula, shown) for title, formula in formulas.items()}
    if "Case" in labels or len(labels) != 1:
        texts = labels | columns
        lines = table(list(texts), zip(*texts.values(), strict=True), numbers_from=len(labels))
    else:
        lines = table(
            ["Value", *labels.popitem()[1]], ([title, *each] for title, each in columns.items()), numbers_from=1
        )
    return paragraphs(stale_note(shown, sorted(stages)), lines, _caption(shown, stages))


def _labels(shown: Sequence[Recorded]) -> dict[str, list[str]]:
    """The columns that tell the cells apart."""
    cells = [each.cell for each in shown]
    is_sweep = len({cell.case.name.partition("@")[0] for cell in cells}) == 1
    columns = {
        "Case": [code(unquote(cell.case.name.rpartition("@")[2]) if is_sweep else cell.case.name) for cell in cells],
        "GPU": [plain(cell.target.gpu or cell.target.name) if cell.target else NOTHING for cell in cells],
        "Toolkit": [plain(cell.toolkit.title) if cell.toolkit else NOTHING for cell in cells],
    }
    if len({each.cell.toolkit for each in shown if each.evidence.records()}) < 2:
        del columns["Toolkit"]
    return {heading: texts for heading, texts in columns.items() if len(set(texts)) > 1}


def _column(formula: Expression, shown: Sequence[Recorded]) -> list[str]:
    """In one unit, so that the eye can compare them."""
    numbers = [
        derived(formula, each) if each.cell.case.values.keys() >= set(formula.values) else None for each in shown
    ]
    least = min((abs(median(number.samples)) for number in numbers if number), default=0)

    def spelled(number: Number, recorded: Recorded) -> str:
        middle = median(number.samples)
        text = scale_for(least, number.unit).format(middle) if number.timed or number.unit else f"{middle:,.15g}"
        return plain(text) + recorded.warnings(formula)

    return [spelled(number, each) if number else NOTHING for number, each in zip(numbers, shown, strict=True)]


def _caption(shown: Sequence[Recorded], stages: Collection[Stage]) -> list[str]:
    made = [record.provenance for each in shown for record in each.evidence.only(stages).records().values()]
    gpus = in_words(list(dict.fromkeys(each.gpu.product for each in made if each.gpu)))
    versions = in_words(list(dict.fromkeys(each.cuda for each in made if each.cuda)))
    words = ["Medians from the evidence", gpus and f"run on {gpus}", versions and f"with CUDA {versions}"]
    return [f"*{plain(', '.join(filter(None, words)))}.*"]
