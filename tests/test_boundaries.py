"""The library's boundaries that import-linter cannot see."""

import ast
from pathlib import Path

import bayesfilter

ROOT = Path(bayesfilter.__file__).parent
# What the library looks for on objects of Python, numpy, scipy and pandas.
FOREIGN = {
    "NA",
    "__len__",
    "__path__",
    "_make",
    "dtype",
    "errno",
    "ndim",
    "to_datetime64",
    "toarray",
    "tzinfo",
}
# Public names of named tuples and of `os`, despite their underscores.
DOCUMENTED = {"_asdict", "_exit", "_fields", "_make", "_replace"}


def nodes_of(source):
    return list(ast.walk(ast.parse(source)))


def defined(nodes):
    """The names of functions, attributes and variables that are given a value or a type."""
    names = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    names |= {node.id for node in stored if isinstance(node, ast.Name)}
    return names | {node.attr for node in stored if isinstance(node, ast.Attribute)}


def probed(nodes):
    """The attributes that `hasattr` and `getattr` are asked for by name."""
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    probes = [call for call in calls if ast.unparse(call.func) in ("hasattr", "getattr")]
    return {call.args[1].value for call in probes if isinstance(call.args[1], ast.Constant)}


def trespasses(nodes):
    """The private members that a module reads, and that its classes neither define nor inherit."""
    members = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.attr for node in members if ast.unparse(node.value) in ("self", "cls", "super()")}
    private = {node.attr for node in members if node.attr[0] == "_" and node.attr[-2:] != "__"}
    return private - own - defined(nodes) - DOCUMENTED


def offences(check):
    found = {
        str(file.relative_to(ROOT)): check(nodes_of(file.read_bytes()))
        for file in ROOT.rglob("*.py")
    }
    return {file: names for file, names in found.items() if names}


def test_every_capability_is_declared_in_protocols():
    assert probed(nodes_of("hasattr(move, 'flies')")) == {"flies"}
    declared = defined(nodes_of((ROOT / "protocols.py").read_bytes()))
    assert offences(lambda nodes: probed(nodes) - declared - FOREIGN) == {}


def test_no_module_reads_the_private_members_of_another():
    assert trespasses(nodes_of("belief._root()")) == {"_root"}
    assert offences(trespasses) == {}
