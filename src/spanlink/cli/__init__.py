"""The command: files in, the library, files out."""
