"""A model in words, with the digits that reproduce it."""
