"""What was observed, and how it is stored."""
