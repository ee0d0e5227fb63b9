"""The entry point of `python -m equiclass`."""

from equiclass.cli import main

main()
