"""The exact and approximate ways to a tree, and the checks of one."""
