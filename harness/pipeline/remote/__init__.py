"""Running cells on another machine."""
