"""Locking, fetching and installing conda packages and wheels."""
