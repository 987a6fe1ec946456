"""From a program to its reachable states."""
