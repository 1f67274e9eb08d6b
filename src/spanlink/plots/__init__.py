"""Pictures of a hierarchy. Each draws a bounded number of shapes, however many rows there are."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("plots need matplotlib: install spanlink with its plot extra") from error
