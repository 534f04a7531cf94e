"""The bridge's decisions, as pure functions: no I/O, and the clock is a parameter."""
