"""Moving to a newer toolkit: known breaks, their diagnosis, the author's own commands, and `fix`."""
