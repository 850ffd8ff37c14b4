"""One module for each command: a function `command`, with heavy imports inside it."""
