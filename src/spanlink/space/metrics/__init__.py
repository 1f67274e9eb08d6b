"""The metrics. Each is a true distance, together with a way of coding rows."""
