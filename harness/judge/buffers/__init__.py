"""Judging what the kernels computed."""
