import numpy as np

from pwaopt import ERMProblem
from pwaopt.oracles.options import Options
from pwaopt.oracles.route import Route, follow
from pwaopt.oracles.run import Run


def test_a_table_runs_shortcuts_until_a_final_route_or_a_proof():
    def ran(shortcut):
        run, names = Run(ERMProblem(np.eye(2), np.ones(2), 1), Options()), []
        rows = [("refuses", False, True), ("shortcut", True, False), ("last", True, True)]

        def row(name, accepts, final):
            return Route(
                name, lambda _: accepts, lambda r: (names.append(name), shortcut(r)), final
            )

        follow([row(*cells) for cells in [*rows, ("unreached", True, True)]], run, run)
        return names, run.result().route

    assert ran(lambda run: None) == (["shortcut", "last"], "last")
    assert ran(lambda run: run.prove(np.inf)) == (["shortcut"], "shortcut")
