"""Presentation of results as text, JSON, pictures and HTML pages."""
