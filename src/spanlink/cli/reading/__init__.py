"""From a user's file to rows, their ids, and an account of what was read."""
