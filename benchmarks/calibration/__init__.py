"""Fits the weights that calibrate earned arrows to real tables: `python run.py calibrate`."""
