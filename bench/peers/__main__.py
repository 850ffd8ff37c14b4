"""Serve one call from `bench.harness.call_peer`."""

import pickle
import sys
from contextlib import redirect_stdout
from importlib import import_module

name, arguments = pickle.load(sys.stdin.buffer)
module, function = name.rsplit(".", 1)
with redirect_stdout(sys.stderr):
    answer = getattr(import_module(f"bench.peers.{module}"), function)(**arguments)
pickle.dump(answer, sys.stdout.buffer)
