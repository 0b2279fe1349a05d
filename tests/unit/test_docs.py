"""The manual is in step with the code, and its links lead somewhere."""

import json
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from volcano_py.cli.main import main
from volcano_py.scheduling.config import DEFAULT_CONFIG, review_config

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_reference_is_what_make_docs_would_write():
    # In a new process, since click remembers how an earlier test spelt a command's --help.
    script = "import generate, json; print(json.dumps(generate.pages()))"
    pages = subprocess.check_output([sys.executable, "-Bc", script], cwd=ROOT / "docs")
    for name, text in json.loads(pages).items():
        written = (ROOT / "docs/reference" / name).read_text()
        assert written == text, f"{name} is stale; run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_named_files_exist(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    named = re.findall(r"`((?:tests|src|examples|benchmarks|charts)/[\w/.-]+)`", prose(page))
    assert broken + [path for path in named if not (ROOT / path).exists()] == []


def test_every_scheduler_config_is_accepted():
    blocks = [
        text for page in PAGES for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)
    ]
    whole = [text for text in blocks if re.match("actions|configurations|metrics", text)]
    plugins = [text for text in blocks if text.startswith("- name:")]
    assert len(whole) > 5 and plugins
    usual = yaml.safe_load(DEFAULT_CONFIG)
    for config in (
        *(usual | yaml.safe_load(text) for text in whole),
        *(usual | {"tiers": [{"plugins": yaml.safe_load(text)}]} for text in plugins),
    ):
        assert review_config(yaml.safe_dump(config), "config").errors == []


def test_every_command_and_flag_that_is_shown_exists():
    text = "".join(page.read_text() for page in PAGES)
    scripts = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("\\\n", " ")
    shown = re.findall(r"(?:^ *|\| )volcano-py ([^|#\n]*)", scripts, re.M)
    shown += re.findall(r"(?:`|\$ )volcano-py (?!snapshot`|simulation`)([a-z][^`\n]*)", text)
    commands = [line.partition(" -- ")[0].split() for line in shown]
    assert len(commands) > 100
    assert [words for words in commands if not _is_known(main, words)] == []


def _is_known(command, words):
    while isinstance(command, click.Group) and words and words[0][0].islower():
        command, words = command.get_command(click.Context(command), words[0]), words[1:]
    if command is None:
        return False
    options = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    return all(word in options for word in words if re.fullmatch(r"--?[a-zA-Z][\w-]*", word))


def test_troubleshooting_has_a_row_for_each_alert():
    alerts = (ROOT / "charts/volcano-py/monitoring/alerts.yaml").read_text()
    rows = re.findall(r"^\| `(VolcanoPy\w+)`", prose(ROOT / "docs/how-to/troubleshooting.md"), re.M)
    assert sorted(rows) == sorted(re.findall(r"alert: (\w+)", alerts))


def test_the_index_lists_every_page():
    index = (ROOT / "docs/index.md").read_text()
    pages = (str(page.relative_to(ROOT / "docs")) for page in (ROOT / "docs").glob("*/*.md"))
    assert [page for page in pages if f"]({page})" not in index] == []
