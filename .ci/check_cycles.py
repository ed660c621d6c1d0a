#!/usr/bin/env python3
"""Fails if the top-level modules of a crate import one another in a cycle.

A path through a re-export of the crate's root counts for the module that defines the item, and the
root's own code counts as a module. Comments, strings and test modules do not count.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = "(root)"

NOT_CODE = re.compile(r'//[^\n]*|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'', re.DOTALL)
TEST_MODULE = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE)
USE = re.compile(r"\buse\s+([^;]+);")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")

# For each module, the modules that it imports, each with one place that does so.
Graph = dict[str, dict[str, str]]


def code_of(file: Path) -> str:
    return TEST_MODULE.sub("", NOT_CODE.sub(" ", file.read_text()))


def expand(tree: str, prefix: str = "") -> Iterator[str]:
    """Yields each path of a `use` tree such as `a::{b, c::{d, e}}`."""
    head, brace, rest = tree.strip().partition("{")
    if not brace:
        if head:
            yield prefix + head
        return
    depth, item = 0, ""
    for character in rest.removesuffix("}") + ",":
        if character == "," and depth == 0:
            yield from expand(item, prefix + head)
            item = ""
        else:
            depth += (character == "{") - (character == "}")
            item += character


def imports(code: str) -> list[str]:
    return [path for tree in USE.findall(code) for path in expand(tree)]


def graph_of(root: Path) -> Graph:
    root_code = code_of(root)
    modules = set(re.findall(r"\bmod (\w+);", root_code))
    # The module behind each name of the root. That of another crate's item is not among `modules`.
    owners = {module: module for module in modules}
    for path in imports(root_code):
        owners[re.split(r"::| as ", path)[-1]] = path.removeprefix("crate::").split("::")[0]

    used = set(re.findall(r"(?<![\w:.])[A-Z]\w*|(?<![\w:.])\w+(?=::|\()", USE.sub("", root_code)))
    graph = {ROOT: {owners[name]: root.name for name in used if owners.get(name) in modules}}
    for file in sorted(root.parent.rglob("*.rs")):
        if file == root or file.name == "tests.rs":
            continue
        place = file.relative_to(root.parent)
        own = [part for part in place.with_suffix("").parts if part != "mod"]
        code = code_of(file)
        for path in imports(code) + PATH.findall(USE.sub("", code)):
            parts = path.split(" as ")[0].split("::")
            to_root = ["crate"] if parts[0] == "crate" else ["super"] * len(own)
            if parts[: len(to_root)] == to_root and len(parts) > len(to_root):
                target = owners.get(parts[len(to_root)], ROOT)
                if target != own[0] and target in modules | {ROOT}:
                    graph.setdefault(own[0], {}).setdefault(target, f"{place}: {path}")
    return graph


def cycles(graph: Graph) -> Iterator[list[str]]:
    """Yields the imports that make up each cycle, until removing one of each has left none."""
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        steps = zip(cycle, cycle[1:], strict=False)
        yield [f"{user} -> {used} ({graph[user][used]})" for user, used in steps]
        del graph[cycle[0]][cycle[1]]


def main() -> int:
    project = Path(__file__).resolve().parent.parent
    patterns = ["crates/*/src/lib.rs", "crates/*/src/main.rs", "sql-tests/*/main.rs"]
    roots = sorted(root for pattern in patterns for root in project.glob(pattern))
    found = [(root, cycle) for root in roots for cycle in cycles(graph_of(root))]
    for root, cycle in found:
        print(f"A cycle in {root.parent.relative_to(project)}:", *cycle, sep="\n  ")
    print(f"{len(found)} cycles among the top-level modules of {len(roots)} crates")
    return 1 if found or not roots else 0


if __name__ == "__main__":
    sys.exit(main())
