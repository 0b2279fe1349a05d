import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands, jobs and queues.

    \b
    bash, in ~/.bashrc:    eval "$(volcano-py completion bash)"
    zsh, after compinit:   eval "$(volcano-py completion zsh)"
    fish:                  volcano-py completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    root = ctx.find_root().command
    click.echo(completer(root, {}, "volcano-py", "_VOLCANO_PY_COMPLETE").source())
