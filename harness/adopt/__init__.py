"""Reads a user's repository: its cases for `init`, and its own commands for `release`."""
