"""Finding the commands in a package."""

import pkgutil
from importlib import import_module
from types import ModuleType

import typer

from pwaopt.cli.options.groups import with_groups


def group(package: ModuleType, summary: str, asked: str = "") -> typer.Typer:
    """A command for each module of `package`: its `command`, a function or a group.

    If `asked` names one of them, the others are not loaded, which saves time at every start.
    """
    app = typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    modules = {m.name.replace("_", "-"): m.name for m in pkgutil.iter_modules(package.__path__)}
    for name in [asked] if asked in modules else modules:
        command = import_module(f"{package.__name__}.{modules[name]}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(with_groups(command))
    return app
