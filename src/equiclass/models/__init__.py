"""Data models for i.i.d. rows, which pair a score with a CI test, and their selection."""
