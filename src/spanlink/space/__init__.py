"""Validated rows with a metric: true distances, and codes that bound them from below."""
