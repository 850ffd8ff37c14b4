"""`pwaopt generate`."""

from pwaopt.cli import generators
from pwaopt.cli.app import group

command = group(generators, "Write an instance file.")
