"""A cell's evidence, worked into what the HTML report draws."""
