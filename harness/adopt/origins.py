"""The flags that `init` copied from a repository's files, and whether those files still show them."""

import posixpath
import shlex
from collections.abc import Iterable

from harness.adopt.hints import Hints
from harness.adopt.recipe import Recipe
from harness.adopt.tree import Tree, joined
from harness.project.load import Project
from harness.stages.building.builders import builder_for
from harness.stages.building.mirror import BUILD_SCRIPT
from harness.text import in_words

_ALWAYS_FROM_CMAKE = {"-forward-unknown-to-host-compiler", "-x=cu"}


def shown_flags(recipes: Iterable[Recipe]) -> str:
    """All that commands hold of what `init` would copy."""
    return "; ".join(dict.fromkeys(shlex.join((*recipe.flags, *recipe.code)) for recipe in recipes))


def changed_flags(project: Project, built: dict[str, str]) -> list[str]:
    """A sentence for each source whose flags have changed where they were copied from.

    `built` has the flags that Make or CMake gives to each source, if they were run.
    """
    root, hints, changes = project.root, Hints(Tree(project.root)), []
    cases = {name: case for case in project.cases.values() for name in builder_for(case).source_files()}
    for source, files in project.settings.copied.items():
        for file, before in files.items() if source in cases else ():
            recipes = hints.recipes(joined(root, source), cases[source].toolchain)
            now = shown_flags(each for each in recipes if each.origin == joined(root, file))
            is_same = now == before
            if BUILD_SCRIPT.search(file):
                # An entry may list several rules, and never has the options that CMake gives to every command.
                now = built.get(source, before)
                given = set(now.split()) - _ALWAYS_FROM_CMAKE
                is_same = now == before or given in (set(rule.split()) for rule in before.split("; "))
            if not is_same:
                changes.append(
                    f'{file} now builds {source} with "{now}", but used "{before}" when its flags were copied; '
                    f"update the flags of the case {cases[source].name}, and its entry under [copied]"
                )
    return changes


def changed_origins(project: Project) -> list[str]:
    """The notes for a check, which runs no build that its cases do not name."""
    used = {name for case in project.cases.values() for name in builder_for(case).source_files()}
    origins = (file for source, files in project.settings.copied.items() if source in used for file in files)
    scripts = sorted({posixpath.basename(file) for file in origins if BUILD_SCRIPT.search(file)})
    unseen = (
        f"some cases have flags that were copied from {in_words(scripts or [''])}, so this check does not see edits "
        "there; `cuda-evidence init --update` compares them, and offers to move the cases to that build"
    )
    return [*changed_flags(project, {}), *([unseen] if scripts else [])]
