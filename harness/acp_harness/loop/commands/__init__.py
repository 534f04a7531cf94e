"""The commands. Modules that only a run needs are imported lazily, to keep start-up fast."""
