"""The ways from a space to its spanning tree."""
