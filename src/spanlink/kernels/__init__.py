"""Compilation, vector tiles, small data structures and threads. Nothing here knows of clustering."""
