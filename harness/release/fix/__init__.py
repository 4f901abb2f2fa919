"""`fix`: edits that make a repository build with every declared toolkit, and their proof."""
