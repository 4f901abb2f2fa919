"""Ways to run an argv with mounts, limits and optionally a GPU."""
