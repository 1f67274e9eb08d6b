"""Codes, whose keys bound distances from below, and the vector code that compares them."""
