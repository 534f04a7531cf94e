"""The I/O loop, tasks, JSON codec and journal on which the fake runs."""
