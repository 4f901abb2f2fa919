"""The nouns, as plain data: case, cell, stage, record, result and verdict."""
