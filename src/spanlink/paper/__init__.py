"""The indexes and algorithms of Okkels et al. (SISAP 2025)."""
