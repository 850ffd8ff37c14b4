"""`pwaopt export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pwaopt.cli.output import note
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import check_writable, replacing, write_text


def command(
    instance: Annotated[Path, Argument(help="An instance; for C, a saved model or system.")],
    file: Annotated[Path | None, Argument(help="The .mps, .lp or .c file to write.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The same as FILE.")] = None,
) -> None:
    """Write an instance's mixed-integer program as MPS or LP, or a model or system as C."""
    target = file or out
    if target is None or target.suffix.lower() not in (".mps", ".lp", ".c"):
        raise InputError("name the file to write, ending in .mps, .lp or .c")
    check_writable(target, inputs=(instance,))
    (_export_c if target.suffix.lower() == ".c" else _export_program)(instance, target)
    note(f"Wrote {target}")


def _export_c(source: Path, target: Path) -> None:
    from pwaopt.files.c_source import c_source
    from pwaopt.files.store import load

    value = load(source)
    write_text(target, c_source(getattr(value, "system", value), target.stem))


def _export_program(instance: Path, target: Path) -> None:
    from pwaopt.cli.instances import open_problem
    from pwaopt.oracles.solve import pyomo_model

    model = pyomo_model(open_problem(instance)[1])
    with replacing(target) as draft:
        try:
            _write(model, draft, target.suffix.lower())
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{target.suffix} cannot hold this program: {error}") from None


def _write(model: Any, path: Path, suffix: str) -> None:
    import pyomo.environ  # noqa: F401 (registers the writers)
    from pyomo.opt import ProblemFormat

    options = {"symbolic_solver_labels": True}
    if suffix == ".mps":
        # GLPK rejects an OBJSENSE section. Without one, every reader minimises.
        model.write(
            str(path), ProblemFormat.mps, io_options=options | {"skip_objective_sense": True}
        )
    else:
        model.write(str(path), ProblemFormat.cpxlp, io_options=options)
        # SCIP takes the 2 in "x ^ 2" for the next term's coefficient.
        path.write_bytes(path.read_bytes().replace(b" ^ 2", b"^2"))
