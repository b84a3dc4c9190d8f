"""Tests of behaviour use public names only, so that they outlive any change to the insides."""

import ast
import re

from ..helpers import ROOT

TESTS = ROOT / "tests"
ABOUT_THE_INSIDES = ["kernels", "solver", "internals"]
ABOUT_THE_LAYOUT = ["test_layers.py", "test_public_names_only.py"]

PRIVATE_PATH = re.compile(r"(\.|import |^')_internal\b")
# A test of behaviour could also reach private names through the helpers of those folders.
PRIVATE_HELPER = re.compile(rf"^from (\.+|tests\.)({'|'.join(ABOUT_THE_INSIDES)})\b")
# But it may turn off the compiled route, or else its small problems would never meet the other.
CHOICE_OF_ROUTE = "from ..solver.steering import general_solver"


def private_uses(source):
    """Return the imports, attributes and strings (such as a patch's target) that reach inside."""
    kinds = ast.Import | ast.ImportFrom | ast.Attribute | ast.Constant
    texts = [ast.unparse(node) for node in ast.walk(ast.parse(source)) if isinstance(node, kinds)]
    uses = [text for text in texts if PRIVATE_PATH.search(text) or PRIVATE_HELPER.search(text)]
    return [use for use in uses if use != CHOICE_OF_ROUTE]


def test_no_test_of_behaviour_reaches_inside():
    found = {}
    for file in TESTS.rglob("*.py"):
        path = file.relative_to(TESTS)
        if path.parts[0] in ABOUT_THE_INSIDES or path.name in ABOUT_THE_LAYOUT:
            continue
        if uses := private_uses(file.read_text("utf-8")):
            found[str(path)] = uses
    assert not found
