"""`python -m pwaopt`."""

from pwaopt.cli.app import main

if __name__ == "__main__":
    main()
