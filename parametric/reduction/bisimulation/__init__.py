"""Merging the states that a query cannot tell apart."""
