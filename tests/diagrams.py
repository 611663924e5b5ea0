"""`python -m tests.diagrams` redraws the state diagrams of docs/architecture.md from the state tables."""

import re
from pathlib import Path

from hacontroller.core.model.states import OPEN, TRANSITIONS

PAGE = Path(__file__).parents[1] / "docs" / "architecture.md"
_GENERATED = re.compile(r"(?<=<!-- begin generated -->\n).*(?=<!-- end generated -->)", re.S)


def redrawn(page):
    machines = dict.fromkeys(type(state) for state in TRANSITIONS)
    text, found = _GENERATED.subn(lambda _: "".join(map(_diagram, machines)) + "\n", page)
    if not found:
        raise ValueError(f"{PAGE} has lost the comments that enclose its diagrams")
    return text


def _diagram(machine):
    lines = [f'state "{state.value}" as {state.name}' for state in machine]
    lines += [f"{old.name} --> {new.name}" for old in machine for new in machine if new in TRANSITIONS[old]]
    if unfinished := ",".join(state.name for state in machine if state in OPEN):
        lines += ["classDef unfinished stroke-width:4px", f"class {unfinished} unfinished"]
    body = "".join(f"    {line}\n" for line in lines)
    return f"\n### {machine.__name__.removesuffix('State')}\n\n```mermaid\nstateDiagram-v2\n{body}```\n"


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text("utf-8")), "utf-8")
