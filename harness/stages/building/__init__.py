"""The build and inspect stages: the builders, and the cache of what they made."""
