"""Frames and files, turned into rows, ids and other columns, by ``frames.as_data`` and ``files.read_data``."""
