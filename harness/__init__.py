"""A reproducibility harness for CUDA lessons, samples and kernels."""

__version__ = "0.1.0"
