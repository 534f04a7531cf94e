"""The version probe: a suite of one case, so that it runs wherever the other suites do."""
