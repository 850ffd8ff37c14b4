"""One module for each `pwaopt generate NAME`.

Each has a function `command` that takes its own options and `out: options.Out = None`, imports
what it needs inside, and ends with `output.write_document(instance, out)`.
"""
