"""Other tools. These modules run in the peers' own environment and never import pwaopt."""
