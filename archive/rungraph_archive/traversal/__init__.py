"""The one traversal, over any number of stacks, behind dependents, dependencies, why, graph and impact."""
