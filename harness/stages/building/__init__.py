"""The parts of the build stage: recipes, the two ways to carry one out, and the cache."""
