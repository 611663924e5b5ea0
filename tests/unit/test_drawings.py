"""The parts of the manual that are drawn from the code, or from a run."""

import re
from xml.etree import ElementTree

from hacontroller.core.decide import PHASES
from hacontroller.core.model.states import TRANSITIONS
from tests import diagrams
from tests.lab import picture

PAGE = diagrams.PAGE.read_text("utf-8")


def test_the_state_diagrams_are_up_to_date():
    assert diagrams.redrawn(PAGE) == PAGE, "run `python -m tests.diagrams`"


def test_the_diagrams_have_an_arrow_for_each_transition():
    arrows = re.findall(r"^ +(\w+) --> (\w+)$", diagrams.redrawn(PAGE), re.M)
    assert sorted(arrows) == sorted((old.name, new.name) for old in TRANSITIONS for new in TRANSITIONS[old])


def test_the_architecture_lists_the_phases_in_their_order():
    names = [f"{phase.__module__.rpartition('.')[2]}.{phase.__name__}" for phase in PHASES.values()]
    assert re.findall(r"^\| `(\w+\.\w+)` \|", PAGE, re.M) == names


def test_a_picture_has_the_words_of_the_run_and_loads_nothing():
    line = "  4.2 s  <b>[red]  up -> suspect  its heartbeat is missing"
    drawn = picture.draw(line)
    assert line in "".join(ElementTree.fromstring(drawn).itertext()).replace("\xa0", " ")
    for svg in (drawn, picture.PICTURE.read_text("utf-8")):
        assert re.findall(r'\w+://[^"]*|url\([^#]|@import|@font-face', svg) == ["http://www.w3.org/2000/svg"]
