"""Kernel profilers."""
