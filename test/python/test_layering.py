"""Imports in src/ run one way: between modules, between a module's folders, and between a folder's files."""

from pathlib import Path

import pytest

from harness.layering import OTHERS, faults

SOURCE = Path(__file__).parents[2] / "src"
#: The layers of each folder, the lowest first. A folder that is not listed must only be free of circles.
ORDERS = {
    "": [
        {"model"},
        {"host"},
        {"storage", "parquet"},
        {"policy", "catalog", "rewrite"},
        {"compact"},
        {"upkeep"},
        {"service"},
        {"functions"},
    ],
    "model": [{"support"}, {"lake"}, {"work"}],
    "policy": [{OTHERS}, {"rules"}, {"combine"}, {"choice"}],
    "rewrite": [{"columns", "limits"}, {"input"}, {"arrange"}, {"encode"}, {"output"}, {"engine"}, {OTHERS}],
}


def test_no_import_of_the_source_runs_the_wrong_way():
    found = faults(SOURCE, ORDERS)
    assert not found, "\n".join(found)


def test_the_orders_name_only_what_exists():
    for folder, order in ORDERS.items():
        members = {path.stem for path in (SOURCE / folder).iterdir()}
        assert set().union(*order) - {OTHERS} <= members, folder


SMALL_ORDERS = {"": [{"low"}, {"left", "right"}, {"high"}], "high": [{"first"}, {"second"}, {OTHERS}]}
SMALL_CRATE = {
    "lib.rs": "mod high; mod left; mod low; mod right;",
    "low/mod.rs": "mod a;\nmod b;\nmod c;\npub use a::*;\npub use b::{B as Renamed};\npub use self::c::C;",
    "low/a.rs": "pub struct A;\nid!(Made);",
    "low/b.rs": "use super::A;\npub struct B;",
    "low/c.rs": "use crate::low::{Made, Renamed};\npub struct C;",
    "left.rs": "use crate::low::{self, A};",
    "right.rs": "use std::fmt;",
    "high/mod.rs": "mod first; mod second; mod top; mod topmost;\n#[cfg(test)]\nmod tests;\npub struct Shared;",
    "high/first/mod.rs": "mod inner;\npub use inner::First;",
    "high/first/inner.rs": "pub struct First;",
    "high/second.rs": "use super::first::First;",
    "high/top.rs": "use crate::{left, right};",
    "high/topmost.rs": "use super::{second, top};",
    "high/tests.rs": "use super::Shared;",
}


def faults_with(folder, file, addition):
    for name, code in (SMALL_CRATE | {file: f"{SMALL_CRATE.get(file, '')}\n{addition}"}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)
    return faults(folder, SMALL_ORDERS)


@pytest.mark.parametrize(
    ("file", "addition", "complaint"),
    [
        ("low/a.rs", "use crate::right::X;", "right is not below low"),
        ("low/mod.rs", "pub use crate::right::X;", "right is not below low"),
        ("low/a.rs", "use crate::{\n    low::a::{self},\n    right::{X, Y},\n};", "right is not below low"),
        ("low/a.rs", "fn f() { crate::right::g() }", "right is not below low"),
        ("low/a.rs", "fn f<'a>(x: &'a u8) { '\"'; super::super::right::g(\"\") }", "right is not below low"),
        ("low/a.rs", "mod inner { use super::super::super::right::X; }", "right is not below low"),
        ("low/a.rs", "#[cfg(test)]\nmod tests { fn f() {} }\nuse crate::right::X;", "right is not below low"),
        ("left.rs", "use crate::right::X;", "right is not below left"),
        ("new.rs", "use crate::low::A;", "no place for new"),
        ("high/first/inner.rs", "use super::super::second::X;", "second is not below first"),
        ("high/second.rs", "use crate::high::top::X;", "top is not below second"),
        ("high/top.rs", "use super::topmost::X;", "a circle"),
        ("low/a.rs", "use super::Renamed;", "a circle"),
        ("low/a.rs", "use crate::low::C;", "a circle"),
        ("high/top.rs", "use super::Shared;", "from high/mod.rs, which is above it"),
        ("high/first/inner.rs", "use crate::high::Shared;", "from high/mod.rs, which is above it"),
        ("low/a.rs", "use super::*;", "from low/mod.rs, which is above it"),
    ],
)
def test_a_wrong_import_is_found(tmp_path, file, addition, complaint):
    assert any(complaint in fault and file in fault for fault in faults_with(tmp_path, file, addition))


@pytest.mark.parametrize(
    "addition",
    [
        "",
        "// use crate::high::X;\n/* crate::high::X */",
        'const TEXT: &str = "use crate::high::X;";\nconst RAW: &str = r#"" crate::high::X"#;',
        "#[cfg(test)]\nmod tests { use super::*; fn f() { crate::high::g() } }",
        "mod inner { use super::A; }",
        "pub(super) fn f() {}\npub(in crate::low) fn g() {}",
    ],
)
def test_what_is_no_wrong_import_passes(tmp_path, addition):
    assert faults_with(tmp_path, "low/a.rs", addition) == []
