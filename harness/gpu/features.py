"""The features that `needs` and `--deny` may name."""

FEATURES = (
    "cluster-launch",
    "concurrent-managed-access",
    "cooperative-launch",
    "managed-memory",
    "mapped-memory",
    "memory-pools",
    "pageable-memory-access",
)
