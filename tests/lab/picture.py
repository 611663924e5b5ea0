"""`python -m tests.lab.picture FILE` draws docs/recovery.svg from the saved output of `make demo`."""

import argparse
import io
import re
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from hacontroller.cli.layout import TONES
from hacontroller.cli.screen import STYLES

PICTURE = Path(__file__).parents[2] / "docs" / "recovery.svg"
_STEP = re.compile(r" *[\d.]+ s  (?P<subject>\S+(?: \S+)*)  +(?:\S* ?-> )?(?P<state>\S+)")
# rich's own template loads a font from the web.
_TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" role="img" xmlns="http://www.w3.org/2000/svg">
<title>The log of a recovery in the lab</title>
<style>
.{unique_id}-matrix {{
    font-family: "DejaVu Sans Mono", Menlo, Consolas, monospace;
    font-size: {char_height}px;
}}
.{unique_id}-title {{ font-family: "DejaVu Sans", Arial, sans-serif; font-size: 18px; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def draw(output):
    lines = [_coloured(line) for line in output.strip("\n").splitlines()]
    console = Console(file=io.StringIO(), record=True, width=max(line.cell_len for line in lines) + 1)
    console.print(*lines, sep="\n")
    return console.export_svg(title="make demo", theme=MONOKAI, code_format=_TEMPLATE, unique_id="demo")


def _coloured(line):
    text, step = Text(line), _STEP.match(line)
    if step and step["subject"] == "*":
        text.stylize("bold yellow")
    elif step and step["state"] in TONES:
        text.stylize(STYLES[TONES[step["state"]]], *step.span("state"))
    text.highlight_regex(r"\d+ of \d+ guests|clean: .*", "bold green")
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    try:
        output = parser.parse_args().file.read_text("utf-8")
    except (OSError, UnicodeDecodeError) as error:
        parser.error(str(error))
    if not any(map(_STEP.match, output.splitlines())):
        parser.error("that file has no step of a recovery. Save one with `make demo > FILE`.")
    PICTURE.write_text(draw(output), "utf-8")


if __name__ == "__main__":
    main()
