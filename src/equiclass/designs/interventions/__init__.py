"""Interventional designs: scores and orientation evidence from several experiments."""
