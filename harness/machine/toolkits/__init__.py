"""Compilers and their libraries: locked packages, an image, or the system's."""
