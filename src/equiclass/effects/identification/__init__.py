"""Identification of causal effects from graphs, independent of the data."""
