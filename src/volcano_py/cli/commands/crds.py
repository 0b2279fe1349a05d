from pathlib import Path

import click
import yaml

from volcano_py.api.crds import custom_resource_definitions


@click.command("crds")
@click.option(
    "--output-dir",
    type=click.Path(file_okay=False, exists=True, writable=True, path_type=Path),
    help="Write one file per CRD here instead.",
)
def command(output_dir: Path | None) -> None:
    """Print the CustomResourceDefinitions, for kubectl apply."""
    for crd in custom_resource_definitions():
        text = yaml.safe_dump(crd, sort_keys=False, width=100)
        if output_dir:
            (output_dir / f"{crd['metadata']['name']}.yaml").write_text(text)
        else:
            click.echo(f"---\n{text}", nl=False)
