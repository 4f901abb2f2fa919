"""From a diagnosis to the edits that answer it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.files import cache_folder
from harness.model.cell import architecture_number
from harness.model.results import CellResult
from harness.model.settings import Case
from harness.release.causes import Occurrence
from harness.release.diagnosis import Diagnosis
from harness.release.fix import calls, names, properties, scripts
from harness.release.fix.checkout import Checkout
from harness.release.fix.edits import Edit, EditSite, start_of
from harness.release.fix.scripts import Command
from harness.release.fix.syntax import Source, span_of_line
from harness.stages.building.mirror import BUILD_SCRIPT

# By the `edit` of a rule in breaks.toml.
SOURCE_EDITS: dict[str, Callable[[Source, range, Diagnosis], Iterator[EditSite]]] = {
    "location": calls.location,
    "argument": calls.argument,
    "no-call": calls.no_call,
    "property": properties.device_property,
    "rename": names.rename,
    "vector": names.vector,
    "base": names.base,
    "include": names.add_include,
    "nvtx": names.nvtx_header,
    "visibility": names.visibility,
}
OPTION_EDITS: dict[str, Callable[[Command], Iterator[EditSite]]] = {
    "standard": scripts.standard,
    "nvtx": scripts.nvtx_library,
}
ARCHITECTURE = "architecture"
# Any number that is newer than the dropped ones will do for seeing whether there is an edit.
_SUPPORTED_ARCHITECTURE = 75


class Proposals:
    """`edits` are those not yet rejected. Each site is proposed only once, so the search always ends."""

    def __init__(self, checkout: Checkout, oldest_architecture: int) -> None:
        self.edits: list[Edit] = []
        self._checkout = checkout
        self._oldest = oldest_architecture
        self._seen: set[tuple[str, int, object]] = set()

    def for_error(self, diagnosis: Diagnosis, case: Case, files: Sequence[str]) -> bool:
        """Whether it gave any new site. `files` are the units that the case's build read."""
        if not diagnosis.fixable:
            return False
        kind, known = diagnosis.fixable.edit, len(self._seen)
        text, settings = self._checkout.text, self._editable([case.file])
        options = [(unit, command) for unit in settings for command in scripts.options_of_case(text(unit), case.name)]
        if kind == ARCHITECTURE:
            self._add_architectures(diagnosis, options)
        if kind in OPTION_EDITS:
            for unit in self._editable(filter(BUILD_SCRIPT.search, files)):
                options += [(unit, command) for command in scripts.commands_in(unit, text(unit))]
            for unit, site in ((unit, site) for unit, command in options for site in OPTION_EDITS[kind](command)):
                self._add(diagnosis, unit, [site], is_guess=True)
        if kind in SOURCE_EDITS:
            for places in self._places(diagnosis, self._editable(files)):
                found = [
                    (unit, SOURCE_EDITS[kind](self._checkout.source(unit), span, diagnosis)) for unit, span in places
                ]
                if sum(self._add(diagnosis, unit, sites) for unit, sites in found) or kind == "include":
                    break
        return len(self._seen) > known

    def _editable(self, units: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self._checkout.editable, units))))

    def _places(self, diagnosis: Diagnosis, units: Sequence[str]) -> Iterator[list[tuple[str, range]]]:
        """The places to edit, nearest first: the error's line, its statement, and the macros that those use."""
        text = self._checkout.text
        if not diagnosis.line:
            yield [(unit, range(len(text(unit)))) for unit in units if diagnosis.name and diagnosis.name in text(unit)]
            return
        for unit in self._editable([diagnosis.file or ""]):
            source = self._checkout.source(unit)
            line = span_of_line(source.text, diagnosis.line)
            yield [(unit, line)]
            places, followed = [(unit, source.widened(line))], set[str]()
            while places:
                yield places
                words = {word for each, span in places for word in self._checkout.source(each).words(span)} - followed
                followed |= words
                places = [
                    (each, range(macro.body, macro.end))
                    for each in dict.fromkeys([unit, *units])
                    if words & set(re.findall(r"#\s*define\s+(\w+)", text(each)))
                    for macro in self._checkout.source(each).macros
                    if macro.name in words
                ]

    def _add_architectures(self, diagnosis: Diagnosis, options: Sequence[tuple[str, Command]]) -> None:
        """On the line that `release` saw to set the refused architecture, or else among the case's own options."""
        places = [(unit, each, range(each[0], each[0] + len(each[1]))) for unit, each in options if not diagnosis.file]
        for unit in self._editable([diagnosis.file or ""]) if diagnosis.line else ():
            text = self._checkout.text(unit)
            line = span_of_line(text, diagnosis.line or 0)
            around = (
                each
                for each in scripts.commands_in(unit, text)
                if each[0] < line.stop and line.start < each[0] + len(each[1])
            )
            places += [(unit, each, line) for each in around if each[1].strip()] or [
                (unit, (line.start, text[line.start : line.stop]), line)
            ]
        title = f"a declared toolkit does not support architectures older than sm_{self._oldest}"
        for unit, command, span in places:
            sites = list(scripts.architectures(command, span, architecture_number(diagnosis.name), self._oldest))
            # Where a line has the number twice, only a build can tell which is the architecture.
            for site in sites:
                edit = Edit(rule=ARCHITECTURE, name="", title=title, unit=unit, retargets=True, is_guess=len(sites) > 1)
                self._keep(edit, [site])

    def _add(self, diagnosis: Diagnosis, unit: str, sites: Iterable[EditSite], *, is_guess: bool = False) -> bool:
        edit = Edit(rule=diagnosis.rule or "", name=diagnosis.name, title=diagnosis.title, unit=unit, is_guess=is_guess)
        if diagnosis.line and (file := self._checkout.editable(diagnosis.file or "")):
            edit.errors.add((file, diagnosis.line))
        return self._keep(edit, sites)

    def _keep(self, edit: Edit, sites: Iterable[EditSite]) -> bool:
        for site in sites:
            if (key := (edit.unit, start_of(site), (site[0].splices[0], *site[0].helpers))) not in self._seen:
                self._seen.add(key)
                edit.sites.append(site)
        if not edit.sites:
            return False
        certain = (each for each in self.edits if not each.is_guess)
        twin = next((e for e in certain if (e.rule, e.name, e.unit) == (edit.rule, edit.name, edit.unit)), None)
        if twin and not edit.is_guess:
            twin.sites += edit.sites
            twin.errors |= edit.errors
        else:
            self.edits.append(edit)
        return True


def keep_only_real_edits(occurrences: Iterable[Occurrence], cells: Sequence[CellResult], root: Path) -> None:
    """Takes `fixable` from those for which `fix` has a rule but finds no edit."""
    checkout, results = Checkout(root, cache_folder()), {result.cell.key: result for result in cells}
    for each in occurrences:
        result = results[each.cells[0]]
        units = [unit for file in checkout.files_read(result) for unit in checkout.units(file)]
        if not Proposals(checkout, _SUPPORTED_ARCHITECTURE).for_error(each.diagnosis, result.cell.case, units):
            each.diagnosis = replace(each.diagnosis, fixable=None)
