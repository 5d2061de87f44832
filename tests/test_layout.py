"""The rules on imports that docs/architecture.md states, for both languages."""

import ast
import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FAMILIES = set(
    re.findall(r"mod (\w+);", (ROOT / "rust/core/src/lib.rs").read_text().split("// Families.")[1])
)


def python_imports():
    """For each module, as a tuple of names, the modules of ours that it imports."""
    package = ROOT / "python" / "statrs_py"
    files = {
        path.relative_to(package).with_suffix("").parts: path for path in package.rglob("*.py")
    }
    imports = {}
    for module, path in files.items():
        imports[module] = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "statrs_py":
                source = tuple(node.module.split(".")[1:])
                for name in node.names:
                    whole = (*source, name.name)
                    choices = (whole, (*whole, "__init__"), source, (*source, "__init__"))
                    imports[module] |= set([choice for choice in choices if choice in files][:1])
    return imports


def expand(tree):
    """The paths in a Rust ``use`` tree."""
    while "{" in tree:
        innermost = r"((?:\w+::)*)\{([^{}]*)\}"
        tree = re.sub(innermost, lambda m: ",".join(m[1] + p for p in m[2].split(",") if p), tree)
    return [tuple(path.split("::")) for path in tree.split(",")]


def rust_imports(crate):
    """For each module, the modules that define what it uses."""
    source = ROOT / "rust" / crate / "src"
    texts = {}
    for path in source.rglob("*.rs"):
        parts = path.relative_to(source).with_suffix("").parts
        texts[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = path.read_text("utf-8")

    def absolute(module, path):
        for name in path:
            moves = {"crate": (), "super": module[:-1], "self": module}
            module = moves.get(name, (*module, name))
        return module

    used, exported = defaultdict(list), {}
    for module, text in texts.items():
        for is_public, tree in re.findall(r"^(pub\S* )?use ([^;]+);", text, re.MULTILINE):
            for path in expand(re.sub(r"\s+as\s+\w+|\s", "", tree)):
                if path[0] in ("crate", "super", "self") or (*module, path[0]) in texts:
                    if is_public:
                        exported[*module, path[-1]] = absolute(module, path)
                    else:
                        used[module].append(absolute(module, path))

    def home(item):
        while item in exported and item not in texts:
            item = exported[item]
        return item if item in texts else home(item[:-1])

    # The crate's root holds only macros and names from elsewhere.
    return {module: set(map(home, used[module])) - {module, ()} for module in texts}


@pytest.mark.parametrize("code", ["python", "core", "bindings"])
def test_no_files_import_each_other_in_a_circle(code):
    imports = python_imports() if code == "python" else rust_imports(code)
    assert any(imports.values())
    graphlib.TopologicalSorter(imports).prepare()


def test_no_python_module_imports_a_private_module_of_another_family():
    trespasses = [
        (module, target)
        for module, targets in python_imports().items()
        for target in targets
        if target[0] not in (module[0], "_inputs", "_base", "_stats")
        and any(name.startswith("_") and name != "__init__" for name in target[1:])
    ]
    assert trespasses == []


def test_nothing_in_the_core_uses_another_family():
    trespasses = [
        (module, target)
        for module, targets in rust_imports("core").items()
        for target in targets
        if target[0] in FAMILIES and target[0] != module[0]
    ]
    assert trespasses == []
