"""Saving and loading results. `schema` defines the file format."""
