"""What the call and the command both need to know at once."""

KINDS = ("subsystem", "paths", "minimal", "commands")
SEARCHES = ("dijkstra", "greedy", "zstar")
TIME_LIMIT = 60.0
MAX_STATES = 200_000
