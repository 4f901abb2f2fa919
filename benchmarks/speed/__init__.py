"""The harness timed beside xargs, ReFrame and lit, in one run."""
