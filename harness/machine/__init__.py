"""What work runs on: packages, toolkits, runners and GPUs."""
