"""All that is guessed from what a program prints: its facts, its measurements and its failures."""
