"""The agent suite: one module of cases for each part of the specification."""
