"""Write the reference in docs/cli.md from the options: python -m tests.cli_page"""

from streamnb.cli import manual
from streamnb.options.commands import COMMANDS
from streamnb.options.groups import GROUPS
from tests.support import ROOT

PAGE = ROOT / "docs" / "cli.md"
MARKER = "<!-- The rest of this page is written by `python -m tests.cli_page`. -->"

EVERYWHERE = ("model", "config", "json")


def current():
    introduction = PAGE.read_text().partition(MARKER)[0]
    blocks = [introduction + MARKER, "## Commands"]
    for command in COMMANDS:
        blocks += _command(command)
    blocks += ["## Shared options", "Every command takes these:"]
    every = manual.options_of("train")
    blocks.append(_table(option for option in every if option.name in EVERYWHERE))
    for title, group in GROUPS.items():
        members = (option for option in every if option.section == title)
        blocks += [f"### {title.capitalize()}", group.__doc__, _table(members)]
    return "\n\n".join(blocks) + "\n"


def _command(command):
    options = manual.options_of(command)
    yield f"### {command}"
    yield f"```text\n{manual.usage_of(command)}\n```"
    yield manual.description_of(command)
    if own := [o for o in options if o.section not in GROUPS and o.name not in EVERYWHERE]:
        yield _table(own)
    sections = {option.section for option in options}
    if links := [f"[{title}](#{title})" for title in GROUPS if title in sections]:
        yield f"Shared options: {', '.join(links)}."


def _table(options):
    rows = (f"| `{option.spelling}` | {option.help} |" for option in options)
    return "\n".join(["| option | meaning |", "|---|---|", *rows])


if __name__ == "__main__":
    PAGE.write_text(current())
