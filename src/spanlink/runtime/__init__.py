"""Compiling, memory, threads and small data structures. Nothing here knows about clustering."""
