"""Searches among points: for close pairs, for exactly nearest rows, and for probable neighbours."""
