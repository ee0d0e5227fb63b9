"""Graph data structures and algorithms. This package contains no statistics."""
