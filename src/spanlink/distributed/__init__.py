"""Draft and verify on Dask. Tasks run the local stages on blocks of rows, and their forests are folded."""
