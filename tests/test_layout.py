import ast
from collections import defaultdict
from pathlib import Path

import benchledger

ROOT = Path(benchledger.__file__).parent


def repeated_classes(sources):
    files = defaultdict(list)
    for file, source in sources.items():
        for node in ast.parse(source).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(file)
    return {name: found for name, found in files.items() if len(found) > 1}


def test_a_public_class_name_has_one_meaning():
    sources = {str(path.relative_to(ROOT)): path.read_text("utf-8") for path in ROOT.rglob("*.py")}
    assert repeated_classes(sources) == {}


def test_a_repeated_name_is_found():
    assert repeated_classes({"a": "class Case: ...", "b": "class Case: ..."}) == {
        "Case": ["a", "b"]
    }
