"""Conditional independence tests, which answer the same `Query` as the scores."""
