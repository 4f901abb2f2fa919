"""The small C libraries that are loaded into a user's program: the tracer, and the one that pins seeds."""
