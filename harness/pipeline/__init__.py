"""Carries a plan through the stages and the judge. The commands and nox sessions are thin callers of this."""
