"""How `pwaopt solve` presents a solution: one module for each kind of instance.

    def lines(problem, result) -> list[str]       # the text under the status line
    def content(problem, result) -> dict          # further fields for --json
    def draw(problem, result, figure) -> None     # --plot, on a matplotlib Figure
    def save(problem, result, path) -> None       # --out

They are called only when there is a solution.
"""
