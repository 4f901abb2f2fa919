"""Observation: build, inspect, run, profile and sanitize."""
