"""One module for each kind of file. See `pwaopt.files.schema.Document`."""
