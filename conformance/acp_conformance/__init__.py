"""The judges: conformance suites, the fuzzer, the pytest plugin and their reports."""
