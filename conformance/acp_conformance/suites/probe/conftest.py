"""The probe needs no fixtures of its own. `run_suite` loads this module for every suite."""
