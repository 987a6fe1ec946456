"""One planner for each kind of query."""
