"""The project file: its keys, and how it is found and read."""
