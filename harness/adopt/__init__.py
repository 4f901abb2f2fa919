"""Work out the cases of an existing repository from its text alone; none of its code is run."""
