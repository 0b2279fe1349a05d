from pathlib import Path

import yaml

from volcano_py.api.crds import custom_resource_definitions


def test_the_committed_crds_are_those_that_the_models_generate():
    files = sorted((Path(__file__).parents[3] / "crds").glob("*.yaml"))
    committed = [yaml.safe_load(file.read_text()) for file in files]
    assert committed == custom_resource_definitions(), "run `make crds`"
