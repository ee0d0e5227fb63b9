"""Assumption checks, stability under resampling, expert questions and graph metrics."""
