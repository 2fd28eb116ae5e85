"""The runners whose adapters are written in their own language. Each suite has a test that keeps a block's address as
a number until a later one, which is no leak."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from harness import compile_c, conda, python, run, seamsan, unavailable


def found(pattern, result):
    return set(re.findall(pattern, result.stdout + result.stderr, re.MULTILINE))


@pytest.mark.parametrize("version", ["3.8", "3.13"])
def test_unittest(check_suite, library, version):
    def failures(result):
        return {f"{case}.{test}" for test, case in found(r"^FAIL: (\w+) \((gauge_unittest\.\w+)", result)}

    reading = ["Gauge.test_2_reads", "Gauge.test_4_reads_and_fails_as_expected", "Later.test_7_reads"]
    guilty = {
        "use-after-free": {f"gauge_unittest.{it}" for it in reading},
        "leak": {"gauge_unittest.Gauge.test_3_loses"},
    }
    result = check_suite([python(version), "-m", "unittest", "gauge_unittest"], failures, guilty, {"NATIVE": library})
    assert "AssertionError: error[leak]" in result.stderr
    assert "Ran 7 tests" in result.stderr


def test_a_program_that_only_imports_unittest_is_left_alone():
    script = "import sys, unittest.mock; print(unittest.TestCase.doCleanups.__code__.co_filename, len(sys.meta_path))"
    command = [python("3.13"), "-c", script]
    seamsan(*command).assert_clean(run(command).stdout)


@pytest.mark.parametrize("version", ["20", "24"])
def test_node(check_suite, programs, version):
    def failures(result):
        return {"gauge > reads" if it == "reads" else it for it in found(r"not ok \d+ - (.*)", result)} - {"gauge"}

    prefix = conda(f"nodejs={version}")
    addon = compile_c(programs / "addon.c", "-shared", "-fPIC", f"-I{prefix}/include/node", name="addon.node")
    guilty = {"use-after-free": {"gauge > reads", "reads and skips"}, "leak": {"loses"}}
    command = [prefix / "bin/node", "--test", "--test-reporter=tap", "gauge.test.js"]
    assert "error[use-after-free]" in check_suite(command, failures, guilty, {"NATIVE": addon}).stdout


@pytest.mark.parametrize("build", ["conda", "system"])
def test_minitest(check_suite, programs, build):
    ruby = conda("ruby=4.0.6") / "bin/ruby" if build == "conda" else shutil.which("ruby", path="/usr/bin")
    query = "puts RbConfig::CONFIG.values_at('rubyhdrdir', 'rubyarchhdrdir')"
    folders = subprocess.check_output([ruby or unavailable("Ruby is not installed"), "-e", query], text=True).split()
    extension = compile_c(
        programs / "extension.c", "-shared", "-fPIC", *(f"-I{it}" for it in folders), name="extension.so"
    )
    guilty = {"use-after-free": {"Gauge#test_2_reads", "Gauge#test_4_reads_and_skips"}, "leak": {"Gauge#test_3_loses"}}
    result = check_suite(
        [ruby, "gauge_minitest.rb"], lambda it: found(r"Failure:\n(\S+)", it), guilty, {"NATIVE": extension}
    )
    assert "error[leak]" in result.stdout
    assert "6 runs, 1 assertions, 4 failures, 0 errors, 0 skips" in result.stdout


@pytest.mark.parametrize("build", ["conda", "system"])
def test_testthat(check_suite, library, tmp_path, build):
    rscript = conda("r-base=4.4.3", "r-testthat", "r-xml2") / "bin/Rscript" if build == "conda" else "/usr/bin/Rscript"
    if not shutil.which(rscript) or run([rscript, "-e", "library(testthat); library(xml2)"]).status:
        unavailable("testthat is not installed")
    results = tmp_path / "results.xml"

    def failures(_):
        tests = ElementTree.parse(results).iter("testcase")
        return {test.get("name").replace("_", " ") for test in tests if test.find("failure") is not None}

    script = (
        f"invisible(testthat::test_file('test-gauge.R', reporter = testthat::JunitReporter$new(file = '{results}')))"
    )
    check_suite(
        [rscript, "-e", script], failures, {"use-after-free": {"reads"}, "leak": {"loses"}}, {"NATIVE": library}
    )
    assert "error[use-after-free]" in results.read_text()


@pytest.mark.parametrize("version", ["1.10", "1.12"])
def test_julia(check_suite, library, version):
    def failures(result):
        return {f"gauge > {it}" for it in found(r"^(.+): Test Failed at", result)}

    # As `Pkg.test` starts it.
    command = [conda(f"julia={version}") / "bin/julia", "--startup-file=no", "--warn-overwrite=yes", "gauge.jl"]
    guilty = {"use-after-free": {"gauge > reads 2"}, "leak": {"gauge > loses"}}
    result = check_suite(command, failures, guilty, {"NATIVE": library, "OPENBLAS_NUM_THREADS": 1})
    assert "Expression: error[use-after-free]" in result.stdout
    assert "WARNING" not in result.stderr
