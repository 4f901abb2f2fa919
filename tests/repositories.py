"""A miniature project that is a git repository."""

import subprocess


def git(root, *args):
    settings = (
        "user.name=Test",
        "user.email=test@example.invalid",
        "commit.gpgsign=false",
        "protocol.file.allow=always",
    )
    options = [word for setting in settings for word in ("-c", setting)]
    return subprocess.run(["git", *options, *args], cwd=root, check=True, capture_output=True, text=True).stdout.strip()


def commit(root, subject="Edit"):
    if not (root / ".git").exists():
        git(root, "init")
    git(root, "add", "--all")
    git(root, "commit", "--allow-empty", "-m", subject)
    return git(root, "rev-parse", "HEAD")
