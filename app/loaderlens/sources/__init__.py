"""From the name of a source to its Dataset or DataLoaders."""
