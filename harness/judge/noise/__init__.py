"""What recorded runs show to be fact, and what noise, in a program's output."""
