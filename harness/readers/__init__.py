"""Tool output to typed values. Pure: no process, file or clock."""
