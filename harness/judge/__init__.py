"""From observations and baselines to verdicts. Pure: no process, file or clock."""
