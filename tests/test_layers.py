import ast
import re
from graphlib import TopologicalSorter

from examples import ROOT


def imports():
    """For each module, the kit's modules that it imports anywhere in its text, other than for annotations."""
    paths = {".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in ROOT.glob("cosmo/**/*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    for name, path in paths.items():
        run = [part for part in ast.parse(path.read_text()).body if "TYPE_CHECKING:" not in ast.unparse(part)]
        nodes = [node for part in run for node in ast.walk(part) if isinstance(node, ast.ImportFrom)]
        pairs = [(node.module, f"{node.module}.{alias.name}") for node in nodes for alias in node.names]
        yield name, {inner if inner in paths else outer for outer, inner in pairs} & paths.keys()


def test_imports_point_down_the_documented_layers_and_never_in_a_circle():
    rows = re.findall(r"^\| \w[^|]*\| (`.*)", (ROOT / "CONTRIBUTING.md").read_text(), re.MULTILINE)
    depth = {name: number for number, row in enumerate(rows) for name in re.findall(r"`(\w+)/?`", row)}
    graph = {name: used for name, used in imports() if name not in ("cosmo", "cosmo.__main__")}
    for name, used in graph.items():
        assert all(depth[other.split(".")[1]] >= depth[name.split(".")[1]] for other in used), name
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph) > 50


def test_only_tasks_know_the_benchmarks_by_name():
    for path in ROOT.glob("cosmo/**/*.py"):
        if path.relative_to(ROOT / "cosmo").parts[0] != "tasks":
            assert not re.search(r"[=!]= .(miniworld|humaneval|bigcodebench)", path.read_text()), path
