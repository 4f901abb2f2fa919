"""Writes a revision or the working tree to a scratch folder, without touching the checkout or its index."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from harness.errors import UsageError
from harness.evidence.copies import detach, files_under, is_environment, is_lent_whole, lend, place_for, relocated
from harness.evidence.git import git, is_shallow

_SUBMODULE, _LINK = b"160000 ", b"120000 "
_LARGEST_COPIED = 16 << 20
# A folder with more files than this is a data set, and is not searched to its end for programs.
_MOST_LISTED = 50_000
_IGNORED = ("--others", "--ignored", "--exclude-standard", "--directory")
_UNSHALLOW = "as with `git fetch --unshallow`, or `fetch-depth: 0` in GitHub Actions"


def top_of(root: Path) -> Path:
    return Path(os.fsdecode(git(root, "rev-parse", "--show-toplevel").removesuffix(b"\n")))


def repository_of(root: Path) -> Path:
    """The top of the checkout, or the root itself where there is none."""
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def find_commit(root: Path, revision: str) -> str:
    shallow = is_shallow(root)
    try:
        return git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    except UsageError as error:
        if shallow:
            remedy = f"fetch it, {_UNSHALLOW}"
            raise UsageError(f"this clone is shallow, and has no revision {revision!r}", remedy) from error
        raise UsageError(
            f"git has no revision {revision!r}", "name a commit, branch or tag, like origin/main"
        ) from error


def find_base(root: Path, revision: str) -> tuple[str, bool]:
    """The commit that the working tree grew from, and whether that is another than the revision itself."""
    commit, heads = find_commit(root, revision.removesuffix("...HEAD").removesuffix("...")), ["HEAD"]
    # While a merge is being committed, the working tree has grown from both parents.
    with suppress(UsageError):
        heads.append(find_commit(root, "MERGE_HEAD"))
    try:
        base = git(root, "merge-base", commit, *heads).decode().strip()
    except UsageError as error:
        remedy = f"fetch more history, {_UNSHALLOW}" if is_shallow(root) else "name a revision of this history"
        raise UsageError(f"{revision} and HEAD have no common ancestor here", remedy) from error
    return base, base != commit


def write_out(top: Path, commit: str, scratch: Path) -> Path:
    """Gives the top of the commit's files. Those that git ignores belong to no revision, so it is lent today's."""
    _write_commit(top, commit, folder := place_for(top, scratch))
    return folder


def _write_commit(top: Path, commit: str, folder: Path) -> None:
    """Uses an index of its own, because `git archive` would leave out files that are marked export-ignore."""
    env = {"GIT_INDEX_FILE": str(_attach(top, commit, folder))}
    git(top, "checkout-index", "--all", f"--prefix={folder}/", env=env)
    for link in (folder / name for name in _entries(top, commit, _LINK) if (folder / name).is_symlink()):
        target = relocated(str(link.readlink()), top, folder)
        link.unlink()
        link.symlink_to(target)
    for name, pinned in _entries(top, commit, _SUBMODULE).items():
        # One that was never checked out is absent on both sides.
        if (top / name / ".git").exists():
            try:
                _write_commit(top / name, pinned, folder / name)
            except UsageError as error:
                cause = f"the submodule {name} lacks its commit {pinned[:12]}"
                raise UsageError(cause, f"fetch it with `git -C {name} fetch`") from error
    _lend_ignored(top, folder)


def _attach(top: Path, commit: str, folder: Path) -> Path:
    """Makes it a work tree that the repository does not know of, for builds that ask git. Gives its index."""
    shared = top / os.fsdecode(git(top, "rev-parse", "--git-common-dir").removesuffix(b"\n"))
    (own := folder / ".git").mkdir(parents=True)
    (own / "commondir").write_bytes(bytes(shared) + b"\n")
    (own / "HEAD").write_text(f"{commit}\n", encoding="utf-8")
    env = {"GIT_INDEX_FILE": str(own / "index")}
    git(top, "-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", commit, env=env)
    return own / "index"


def _lend_ignored(top: Path, folder: Path) -> None:
    lend([*_listed(top, *_IGNORED), *_environments(top)], top, folder)


def _environments(top: Path) -> list[str]:
    return [name for name in _listed(top, "--others", "--directory") if is_environment(top / name)]


def _listed(top: Path, *options: str) -> list[str]:
    return [os.fsdecode(name).rstrip("/") for name in git(top, "ls-files", "-z", *options).split(b"\0") if name]


def copy_checkout(root: Path, scratch: Path, *, untracked: bool) -> Path:
    """Gives the project's root in a copy of the working tree, which is laid out as a revision would be."""
    top = repository_of(root)
    folder = place_for(top, scratch)
    if (top / ".git").exists():
        _copy_tracked(top, folder, untracked=untracked)
    else:
        lend([path.name for path in top.iterdir()], top, folder)
    detach(top, folder)
    (copy := folder / root.relative_to(top)).mkdir(parents=True, exist_ok=True)
    return copy


def _copy_tracked(top: Path, folder: Path, *, untracked: bool) -> None:
    names, others = dict.fromkeys(_listed(top, "--cached")), []
    # A repository may have no commit yet.
    with suppress(UsageError):
        _attach(top, find_commit(top, "HEAD"), folder)
    for name in names:
        original, copy = top / name, folder / name
        if original.is_symlink() or (original.is_file() and original.stat().st_size > _LARGEST_COPIED):
            others.append(name)
        elif original.is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(original, copy)
        elif (original / ".git").exists():
            _copy_tracked(original, copy, untracked=untracked)
    lend([*others, *(_listed(top, "--others", "--directory") if untracked else ())], top, folder)
    _lend_ignored(top, folder)


def unversioned(top: Path) -> Iterator[Path]:
    """The files of a checkout that git does not track, through links too, apart from Python environments."""
    for path in (top / name for name in _listed(top, "--others", "--directory")):
        yield path
        yield from islice(files_under(path, lambda folder: not is_lent_whole(folder, top)), _MOST_LISTED)


def ignored_among(root: Path, names: Collection[str]) -> list[str]:
    """Those that git ignores, of files that are named from `root`."""
    ignored: set[Path] = set()
    with suppress(UsageError):
        top = repository_of(root)
        ignored = {top / name for name in _listed(top, *_IGNORED)}
    paths = {name: Path(os.path.normpath(root / name)) for name in names}
    return [name for name, path in paths.items() if not ignored.isdisjoint([path, *path.parents])]


def absent_submodules(top: Path) -> list[str]:
    return [name for name in _entries(top, "HEAD", _SUBMODULE) if not (top / name / ".git").exists()]


def files_naming(top: Path, words: Collection[str]) -> list[Path]:
    """The tracked text files that hold any of the words."""
    # git grep fails where it finds nothing.
    with suppress(UsageError):
        found = git(top, "grep", "-zlIF", "-f", "-", stdin=os.fsencode("\n".join(words))) if words else b""
        return [top / os.fsdecode(name) for name in found.split(b"\0") if name]
    return []


def differing_files(top: Path, commit: str) -> set[Path]:
    """The files that differ between a commit and the working tree, with untracked ones that git does not ignore."""
    # Without these options, diff would write to the index.
    quiet = ("--no-optional-locks", "-c", "diff.autoRefreshIndex=false")
    listed = git(top, *quiet, "diff", "-z", "--numstat", "--no-renames", "--ignore-submodules=none", commit, "--")
    names = {entry.split(b"\t", 2)[2] for entry in listed.split(b"\0") if entry}
    environments = [top / name for name in _environments(top)]
    others = (top / name for name in _listed(top, "--others", "--exclude-standard"))
    files = {top / os.fsdecode(name) for name in names} | _hidden_edits(top, commit)
    files |= {
        path for path in others if "__pycache__" not in path.parts and not any(map(path.is_relative_to, environments))
    }
    for name, pinned in _entries(top, commit, _SUBMODULE).items():
        if (top / name / ".git").exists():
            files = files - {top / name} | differing_files(top / name, pinned)
    return files


def _hidden_edits(top: Path, commit: str) -> set[Path]:
    """git diff does not look at a file that is marked assume-unchanged or skip-worktree."""
    marked = [each[2:] for each in _listed(top, "-v") if (each[0].islower() or each[0] == "S")]
    if not (present := [name for name in marked if (top / name).is_file()]):
        return set()
    hashes = git(top, "hash-object", "--stdin-paths", stdin=os.fsencode("\n".join(present))).decode().split()
    stored = _entries(top, commit, b"100")
    return {top / name for name, now in zip(present, hashes, strict=True) if stored.get(name, now) != now}


def _entries(top: Path, commit: str, mode: bytes) -> dict[str, str]:
    entries = (each.partition(b"\t") for each in git(top, "ls-tree", "-r", "-z", commit).split(b"\0"))
    return {os.fsdecode(name): about.split()[2].decode() for about, _, name in entries if about.startswith(mode)}
