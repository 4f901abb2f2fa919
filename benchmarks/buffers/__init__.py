"""What the buffers stage catches and costs, on a GPU. Run it with `python -m benchmarks.buffers`."""
