"""The entry point of `python -m halfmove`."""

from halfmove.cli.main import main

main()
