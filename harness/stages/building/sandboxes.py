"""The sandboxes of a batch of builds: equal wherever they can be, so that one container serves them all."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.runners.base import Mount, Sandbox
from harness.stages.building.direct import survey_sources
from harness.stages.building.recipe import Recipe


def sandboxes_for(recipes: Sequence[Recipe], work: Path) -> dict[str | None, Sandbox]:
    """One for each image."""
    readable: dict[str | None, set[Path]] = defaultdict(set)
    for recipe in recipes:
        readable[recipe.toolkit.image] |= {recipe.root, *(mount.path for mount in recipe.toolkit.mounts)}
        # Make and CMake work on a copy, and a runner with no image sees everything.
        if recipe.image_id and not recipe.case.build:
            readable[recipe.toolkit.image].update(_reached(recipe))
    return {
        image: Sandbox(image=image, mounts=(*map(Mount, _outermost(paths)), Mount(work, writable=True)))
        for image, paths in readable.items()
    }


def _reached(recipe: Recipe) -> Iterator[Path]:
    """The folders that sources, includes and links lead to."""
    named = [Path(os.path.normpath(recipe.folder / name)) for name in recipe.case.include_dirs]
    for path in (recipe.folder, *named, *survey_sources(recipe).files):
        for stop in _stops(path):
            place = stop.parent if stop.is_file() and len(stop.parts) > 3 else stop
            if place.exists() and (place in named or not _belongs_to_system(place)):
                yield place


def _stops(path: Path) -> set[Path]:
    """A path, and where each of its links leads on the way to the real file."""
    stops = {path, Path(os.path.realpath(path))}
    while path.is_symlink() and (path := Path(os.path.normpath(path.parent.resolve() / path.readlink()))) not in stops:
        stops.add(path)
    return stops


def _belongs_to_system(path: Path) -> bool:
    """A container has its own of these, which this machine's must not cover."""
    system = ("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/usr/bin", "/usr/include", "/usr/lib", "/usr/lib64")
    return len(path.parts) < 2 or str(path).startswith("/usr/local/cuda") or any(map(path.is_relative_to, system))


def _outermost(paths: set[Path]) -> list[Path]:
    return sorted(path for path in paths if paths.isdisjoint(path.parents))
