"""The local search: good regions, with no proof."""
