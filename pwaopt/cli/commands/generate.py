"""`pwaopt generate`."""

from pwaopt.cli import generators
from pwaopt.cli.discovery import group

command = group(generators, "Write an instance file.")
