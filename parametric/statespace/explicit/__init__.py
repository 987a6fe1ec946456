"""Models that are given edge by edge: the builder, matrices and files."""
