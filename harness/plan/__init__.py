"""From a project and a selection to the cells that will be checked."""
