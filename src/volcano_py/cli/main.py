"""Finds the subcommands and turns expected failures into one line."""

import ast
import importlib
import os
import pkgutil
import sys
from importlib import resources

import click
from click.shell_completion import CompletionItem

from volcano_py.cli import commands
from volcano_py.errors import UserError

# The API server stores JSON up to 10,000 levels deep in free-form fields, such as a Job's template.
# Every list and watch of that kind must still be read, by us and by kopf.
_RECURSION_LIMIT = 25_000


class _Commands(click.Group):
    """Imports a subcommand only when it is used, since some load the whole operator."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        # Or importing numpy starts a thread for each of the node's cores, which spins for a time.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        found: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self._outline(ctx).format_commands(ctx, formatter)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        outline = self._outline(ctx)
        return outline.shell_complete(click.Context(outline), incomplete)

    def _outline(self, ctx: click.Context) -> click.Group:
        """A group of the same names and help texts, for which nothing is imported."""
        named = [click.Command(name, help=_help_text(name)) for name in self.list_commands(ctx)]
        return click.Group(commands=named, params=self.params)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise _failure(error) from error
        except ExceptionGroup as group:
            expected, unexpected = group.split(UserError)
            if unexpected:
                raise
            first: BaseException | None = expected
            while isinstance(first, ExceptionGroup):
                first = first.exceptions[0]
            raise _failure(first) from group


def _help_text(name: str) -> str | None:
    """The docstring of a subcommand's function `command`, read from its module's source."""
    module = ast.parse(resources.files(commands).joinpath(f"{name}.py").read_bytes())
    for node in module.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == "command":
            return ast.get_docstring(node)
    return None


def _failure(error: BaseException | None) -> click.ClickException:
    from volcano_py.cli.printing import printable  # Slow to import, and --version needs none of it.

    return click.ClickException("\n".join(map(printable, str(error).split("\n"))))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="volcano-py")
def main() -> None:
    """A Kubernetes gang scheduler for AI clusters that speaks Volcano's API."""
    sys.setrecursionlimit(_RECURSION_LIMIT)
