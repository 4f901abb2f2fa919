"""From a diagnosis to the edits that answer it."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from harness.adopt.tree import Tree
from harness.model.settings import Case
from harness.pipeline.coverage import is_excluded
from harness.readers.notebook import split_cell_name
from harness.release.diagnosis import Diagnosis
from harness.release.fix import calls, names, properties, scripts
from harness.release.fix.checkout import Checkout
from harness.release.fix.edits import Edit, EditSite, start_of
from harness.release.fix.scripts import Command
from harness.release.fix.syntax import Source, span_of_line
from harness.stages.building.builders import builder_for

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


class Proposals:
    """`edits` are those not yet rejected. Each site is proposed only once, so the search always ends."""

    def __init__(self, checkout: Checkout, oldest_architecture: int, exclude: Sequence[str]) -> None:
        self.edits: list[Edit] = []
        self._checkout = checkout
        self._oldest = oldest_architecture
        self._seen: set[tuple[str, int, object]] = set()
        vendored = Tree(checkout.root).vendored_folder
        self._scripts_and_documents = [
            name
            for name in checkout.names
            if (scripts.is_script(name) or scripts.is_document(name)) and checkout.editable(name) == name
            if not vendored(checkout.root / name)
            and not re.search(r"(?:^|/)\.", name)
            and not is_excluded(name, exclude)
        ]

    def for_architectures(self, cases: Iterable[Case] | None) -> None:
        """A case is built for its target, so no error shows that the repository's own commands name a dropped one."""
        files = self._scripts_and_documents if cases is None else {file for case in cases for file in self._near(case)}
        for unit, command in self._commands(sorted(files)):
            self._add_architectures(unit, scripts.architectures(command, self._oldest))

    def for_error(self, diagnosis: Diagnosis, case: Case, files: Sequence[str]) -> bool:
        """Whether it gave any new site. `files` are the units that the case's build read."""
        if not diagnosis.fixable:
            return False
        kind, known = diagnosis.fixable.edit, len(self._seen)
        options = [(unit, command) for unit in self._editable([case.file]) for command in self._options(unit, case)]
        if kind == ARCHITECTURE:
            for unit, command in options:
                self._add_architectures(unit, scripts.named_architectures(command, self._oldest))
            self._add_refused_architecture(diagnosis)
        if kind in OPTION_EDITS:
            for unit, command in [*options, *self._commands_for(case, files)]:
                self._add(diagnosis, unit, OPTION_EDITS[kind](command))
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

    def _near(self, case: Case) -> list[str]:
        """The scripts and documents in the folders of a case's sources, and above them."""
        folders = [f"{folder}/".removeprefix("./") for folder in builder_for(case).source_folders()]
        return [
            name
            for name in self._scripts_and_documents
            if any(folder.startswith(name.removesuffix(posixpath.basename(name))) for folder in folders)
        ]

    def _commands_for(self, case: Case, files: Sequence[str]) -> Iterator[tuple[str, Command]]:
        """A document's command concerns the case only if it names one of its sources, or runs a build system."""
        read = [file for file in files if scripts.is_script(file) and file in self._scripts_and_documents]
        stems = {posixpath.basename(name) for name in (*case.sources, *files)}
        for unit, command in self._commands(dict.fromkeys([*self._near(case), *read])):
            words = {posixpath.basename(word) for word in command[1].split()}
            if scripts.is_script(split_cell_name(unit)[0]) or words & stems or not command[1].startswith("nvcc"):
                yield unit, command

    def _commands(self, files: Iterable[str]) -> Iterator[tuple[str, Command]]:
        for unit in (unit for file in files for unit in self._checkout.units(file)):
            yield from ((unit, command) for command in scripts.commands_in(unit, self._checkout.text(unit)))

    def _options(self, unit: str, case: Case) -> list[Command]:
        return scripts.options_of_case(self._checkout.text(unit), case.name)

    def _add_refused_architecture(self, diagnosis: Diagnosis) -> None:
        """Edits a rejected architecture that the scan of scripts missed, such as one in a source's opening comment."""
        unit = self._checkout.editable(diagnosis.file or "")
        if unit is None or not diagnosis.line:
            return
        text = self._checkout.text(unit)
        line = span_of_line(text, diagnosis.line)
        if not any(each == unit and start in line for each, start, _ in self._seen):
            command = (line.start, text[line.start : line.stop])
            sites = list(scripts.architectures(command, self._oldest))
            self._add_architectures(unit, sites or scripts.named_architectures(command, self._oldest))

    def _add_architectures(self, unit: str, sites: Iterable[EditSite]) -> None:
        title = f"a declared toolkit does not support architectures older than sm_{self._oldest}"
        self._keep(Edit(rule=ARCHITECTURE, name="", title=title, unit=unit, retargets=True), sites)

    def _add(self, diagnosis: Diagnosis, unit: str, sites: Iterable[EditSite]) -> bool:
        edit = Edit(rule=diagnosis.rule or "", name=diagnosis.name, title=diagnosis.title, unit=unit)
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
        twin = next((e for e in self.edits if (e.rule, e.name, e.unit) == (edit.rule, edit.name, edit.unit)), None)
        if twin:
            twin.sites += edit.sites
            twin.errors |= edit.errors
        else:
            self.edits.append(edit)
        return True
