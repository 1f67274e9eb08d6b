"""Spanning forests, and everything that can be read from one without the rows."""
