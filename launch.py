"""The qfleet command line, from a clone. See `python launch.py --help`."""

from qfleet.cli import main

if __name__ == "__main__":
    main()
