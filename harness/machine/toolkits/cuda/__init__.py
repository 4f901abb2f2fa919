"""NVIDIA's compiler and tools."""
