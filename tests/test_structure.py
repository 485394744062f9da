"""What `lint-imports` does not hold."""

import ast
from collections import Counter

from tests.support import ROOT


def test_no_two_classes_share_a_name():
    modules = [ast.parse(file.read_text()) for file in (ROOT / "datacheck").rglob("*.py")]
    classes = [node for module in modules for node in ast.walk(module) if isinstance(node, ast.ClassDef)]
    uses = Counter(node.name.lstrip("_") for node in classes)
    assert len(uses) > 100 and [name for name, times in uses.items() if times > 1] == []
