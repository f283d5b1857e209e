"""The direction of imports."""

import ast

from support.projects import ROOT

# A module may import only from its own package and from those before it.
ORDER = "errors installation signals folders outputs launcher progress config data metrics graph paddle_api "
ORDER += "models tasks quant programs importing methods engine deploy report workflows cli"


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{prefix}{alias.name}".split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "pdseg_quant")


def test_imports_point_one_way():
    rank = {name: index for index, name in enumerate(ORDER.split())}
    package = ROOT / "pdseg_quant"
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        if not own.startswith("__"):
            assert not [name for name in imported_packages(path) if rank[name] > rank[own]], path
