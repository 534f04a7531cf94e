"""Transcripts on disk: the format, importers, redaction, placeholders, matching and rendering."""
