"""The geometric branch and bound, which proves a fit by branching on the modes of a few rows.

Regions are convex, so once a few rows have modes, many others have only one mode left. Those rows
are *settled*. Any solution below a node pays at least the least loss of that node's settled rows,
and the other rows can only add to it: that is the bound.

- `search` steers: it sets the thresholds, tightens bounds in Python and turns leaves into fits.
- `state` holds the arrays, and `tree` is the compiled depth-first loop over them.
- `branching` picks the next row, and `node` finds the rows that a choice settles.
- `open_rows` bounds what the other rows add.
- `parallel` shares the tree among workers, in `subtrees`.
- `cones` keeps the boundaries that are still possible.

The search works on groups, which are rows with equal split columns (`subproblems.groups`). A match
is the comparison of two modes' scores, and a choice is what a branch decides for a group
(`subproblems.choices`).
"""
