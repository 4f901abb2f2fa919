"""The trace stage: what the GPU did, as CUPTI or Nsight Systems saw it."""
