"""The parts of the `parametric` command, and what it shares with `regions`."""
