"""Running a suite of cases against a subject, and gathering what the cases saw."""
