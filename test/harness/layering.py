"""Finds the imports of a Rust crate that run the wrong way."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

#: A path from the crate's root, such as `("rewrite", "input")`.
Name = tuple[str, ...]
#: A folder's files and sub-folders in layers, the lowest first. Each may import only from lower layers.
Order = list[set[str]]
#: In an order, all that it does not name. These may also import each other, but not in a circle.
OTHERS = "*"

COMMENT_OR_TEXT = re.compile(r"""//[^\n]*|/\*.*?\*/|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
TEST_MODULE = re.compile(r"#\[cfg\(test\)\]\s*(?:pub\S*\s+)?mod\s+(\w+)\s*([;{])")
INLINE_MODULE = re.compile(r"\bmod\s+(\w+)\s*\{")
USE = re.compile(r"\buse\s+([^;]+);")
PATH_IN_CODE = re.compile(r"(?<!\(in )\b(?:crate|super)(?:::\w+)+")


@dataclass(frozen=True)
class Mention:
    """A path that a file names, and the name that it has there."""

    path: Name
    known_as: str


@dataclass(frozen=True)
class Module:
    file: str
    code: str
    mentions: list[Mention]


def faults(source: Path, orders: dict[str, Order]) -> list[str]:
    """`orders` is by folder, with "" for the crate's root. No folder may have a circle, with an order or without."""
    modules = _read_modules(source)
    found = []
    # For each folder: which of its members import which, with one example.
    imports: dict[Name, dict[tuple[str, str], str]] = defaultdict(dict)
    for importer, module in modules.items():
        for mention in module.mentions:
            owner = _owner(mention.path, modules)
            folder = _common_start(importer, owner)
            example = f"{module.file} imports {'::'.join(mention.path)}"
            if folder == importer:
                continue
            if folder == owner:
                found.append(f"{example} from {modules[owner].file}, which is above it")
            else:
                imports[folder].setdefault((importer[len(folder)], owner[len(folder)]), example)
    for folder, examples in imports.items():
        found += _circles(examples)
        if order := orders.get("/".join(folder)):
            found += _against_order(examples, order)
    return sorted(set(found))


def _against_order(examples: dict[tuple[str, str], str], order: Order) -> Iterator[str]:
    heights = {member: height for height, layer in enumerate(order) for member in layer}
    for (importer, imported), example in examples.items():
        upper = importer if importer in heights else OTHERS
        lower = imported if imported in heights else OTHERS
        if upper not in heights or lower not in heights:
            yield f"{example}, but the order has no place for {importer if upper == OTHERS else imported}"
        elif upper != lower and heights[upper] <= heights[lower]:
            yield f"{example}, but {imported} is not below {importer}"


def _circles(examples: dict[tuple[str, str], str]) -> Iterator[str]:
    remaining = dict(examples)
    while True:
        graph: TopologicalSorter[str] = TopologicalSorter()
        for importer, imported in remaining:
            graph.add(imported, importer)
        try:
            graph.prepare()
            return
        except CycleError as error:
            yield "a circle: " + "; ".join(remaining.pop(step) for step in pairwise(error.args[1]))


def _owner(path: Name, modules: dict[Name, Module]) -> Name:
    """The module that defines what a path names. It follows the re-exports of folders."""
    module = path
    while module not in modules:
        module = module[:-1]
    if module == path or not modules[module].file.endswith(("mod.rs", "lib.rs")):
        return module
    item, *rest = path[len(module) :]
    if item == "*":
        return module
    for mention in modules[module].mentions:
        if mention.known_as == item and mention.path != (*module, item):
            return _owner((*mention.path, *rest), modules)
        if mention.known_as == "*":
            candidate = _owner((*mention.path[:-1], item, *rest), modules)
            if _defines(modules[candidate], item):
                return candidate
    return module


def _defines(module: Module, item: str) -> bool:
    declared = rf"^pub\S*(?: \w+)* (?:struct|enum|trait|type|fn|const|static|mod) {item}\b"
    exported = rf"^pub\S* use [^;]*\b{item}\b"
    made_by_macro = rf"^\w+!\s*[({{]\s*{item}\b"
    is_the_module = Path(module.file).stem == item
    return is_the_module or bool(re.search(f"{declared}|{exported}|{made_by_macro}", module.code, re.MULTILINE))


def _read_modules(source: Path) -> dict[Name, Module]:
    """Leaves out test modules, which may import whatever they need."""
    codes = {file: COMMENT_OR_TEXT.sub(" ", file.read_text()) for file in sorted(source.rglob("*.rs"))}
    names = {file: _module_name(file.relative_to(source)) for file in codes}
    tests = [(*names[file], test[1]) for file, code in codes.items() for test in TEST_MODULE.finditer(code)]
    modules = {}
    for file, name in names.items():
        if not any(name[: len(test)] == test for test in tests):
            children = {other[-1] for other in names.values() if other and other[:-1] == name}
            code = _without_inline_tests(codes[file])
            modules[name] = Module(file.relative_to(source).as_posix(), code, list(_mentions(code, name, children)))
    return modules


def _module_name(file: Path) -> Name:
    return file.parent.parts if file.name in ("mod.rs", "lib.rs") else file.with_suffix("").parts


def _without_inline_tests(code: str) -> str:
    for test in reversed(list(TEST_MODULE.finditer(code))):
        if test[2] == "{":
            code = code[: test.start()] + code[_end_of_block(code, test.end()) :]
    return code


def _end_of_block(code: str, start: int) -> int:
    """`start` is just after the opening brace."""
    depth = 1
    for brace in re.finditer("[{}]", code[start:]):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return start + brace.end()
    return len(code)


def _mentions(code: str, module: Name, children: set[str]) -> Iterator[Mention]:
    while inline := INLINE_MODULE.search(code):
        end = _end_of_block(code, inline.end())
        yield from _mentions(code[inline.end() : end - 1], (*module, inline[1]), set())
        code = code[: inline.start()] + code[end:]
    written = [mention for use in USE.findall(code) for mention in _expand_use(use)]
    for path in PATH_IN_CODE.findall(USE.sub(" ", code)):
        written.append(Mention(tuple(path.split("::")), known_as=""))
    for mention in written:
        if mention.path[0] in ("crate", "super", "self", *children):
            yield Mention(_from_root(mention.path, module), mention.known_as)


def _expand_use(tree: str) -> Iterator[Mention]:
    """`a::{b, c as d}` names `a::b` and `a::c`."""
    prefixes: list[Name] = [()]
    for match in re.finditer(r"([\w:*]*)\{|([\w:*]+)(?:\s+as\s+(\w+))?|\}", tree):
        opened, leaf, alias = match.groups()
        if opened is not None:
            prefixes.append((*prefixes[-1], *filter(None, opened.split("::"))))
        elif leaf is not None:
            path = prefixes[-1] if leaf == "self" else (*prefixes[-1], *leaf.split("::"))
            yield Mention(path, alias or path[-1])
        else:
            prefixes.pop()


def _from_root(path: Name, module: Name) -> Name:
    absolute = module
    for step in path:
        if step == "crate":
            absolute = ()
        elif step == "super":
            absolute = absolute[:-1]
        elif step != "self":
            absolute = (*absolute, step)
    return absolute


def _common_start(first: Name, second: Name) -> Name:
    while first != second[: len(first)]:
        first = first[:-1]
    return first
