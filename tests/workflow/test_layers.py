"""The library's layers depend downwards only. docs/architecture.md has the reasons."""

import json
import re
import subprocess

import graphlib
import pytest

from harness import ROOT

# A crate may use those of the layers before its own.
LAYERS = [{"platform", "wire", "policy"}, {"heap", "stacks"}, {"process"}, {"checks"}, {"host"}]
LIBRARY = sorted(set().union(*LAYERS, {"preload"}))


def code_of(path):
    return re.sub(r"//.*", "", path.read_text()).split("#[cfg(test)]\nmod tests {")[0]


@pytest.fixture(scope="module")
def crates():
    """The folder of each, and the project's crates that it uses."""
    listed = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version", "1"], cwd=ROOT)
    return {
        package["name"].removeprefix("seamsan-"): (
            package["manifest_path"].removeprefix(f"{ROOT}/").split("/")[0],
            {used["name"].removeprefix("seamsan-") for used in package["dependencies"] if "path" in used},
        )
        for package in json.loads(listed)["packages"]
    }


def test_a_layer_uses_only_lower_ones(crates):
    for number, layer in enumerate(LAYERS):
        lower = set().union(*LAYERS[:number])
        assert {name: crates[name][1] - lower for name in layer} == {name: set() for name in layer}


def test_runtimes_and_pools_see_only_the_host(crates):
    plugins = {name: used for name, (folder, used) in crates.items() if folder in ("runtimes", "pools")}
    assert {"python", "arrow"} <= set(plugins)
    assert plugins == {name: {"host"} for name in plugins}


@pytest.mark.parametrize("crate", LIBRARY)
def test_a_crates_modules_form_no_cycle(crate):
    source = ROOT / "crates" / crate / "src"
    files = {path: path.relative_to(source).parts[0].removesuffix(".rs") for path in source.rglob("*.rs")}
    uses = {module: set() for module in files.values()}
    for path, module in files.items():
        for group, single in re.findall(r"(?<!\$)\bcrate::(?:\{([^;]*)\}|(\w+))", code_of(path)):
            uses[module] |= set(re.findall(r"(?<!:)\b\w+", group or single)) & set(uses) - {module}
    assert set(graphlib.TopologicalSorter(uses).static_order()) == set(uses)
