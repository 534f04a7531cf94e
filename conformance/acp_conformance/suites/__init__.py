"""Active cases, written as pytest tests."""
