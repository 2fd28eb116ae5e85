import json
import os
import socket
import subprocess

import pytest

from harness import SEAMSAN, compile_c, run, seamsan, variables, venv

DASK = "distributed==2026.11.0"


@pytest.fixture
def mpirun(tool, programs, tmp_path):
    """Runs four ranks that talk over loopback, and merges their reports."""
    options = subprocess.check_output([tool("mpicc"), "--showme"], text=True).split()[1:]
    ranks = compile_c(programs / "ranks.c", *options)
    env = {
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,tcp",
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        # Otherwise the first rank with an error ends the others.
        "OMPI_MCA_orte_abort_on_non_zero_status": "0",
    }
    launcher = [tool("mpirun"), "--oversubscribe", "-n", "4", *(["--allow-run-as-root"] if os.geteuid() == 0 else [])]

    def mpirun(*arguments, is_outside=False):
        prefix = [SEAMSAN, "run", "--report-dir", tmp_path, "--"]
        job = run([*(prefix + launcher if is_outside else launcher + prefix), ranks, *arguments], env=env)
        assert (job.stdout, len(list(tmp_path.iterdir()))) == ("total 6\n", 1 if is_outside else 4), job.stderr
        return seamsan(tmp_path, action="report")

    return mpirun


def test_a_correct_mpi_job_is_clean(mpirun):
    merged = mpirun()
    merged.assert_clean()
    assert merged.report["merged_runs"] == 4


@pytest.mark.parametrize("is_outside", [False, True])
def test_a_finding_lists_the_ranks_that_had_it(mpirun, is_outside):
    merged = mpirun("stale", is_outside=is_outside)
    assert merged.error("use-after-free", "ranks.c")["count"] == 2
    assert f"seen on {socket.gethostname()} (ranks 1, 3)" in merged.stderr


@pytest.fixture
def dask(native):
    python = venv("3.11", DASK)
    return lambda *arguments: seamsan(python, "cluster.py", *arguments, flags=["--keep-going"], env={"NATIVE": native})


def test_a_correct_dask_job_is_clean(dask):
    dask().assert_clean("[6, 6]\n")


def test_dask_workers_share_one_finding(dask):
    result = dask("stale")
    assert result.error("use-after-free", "suite/native.c", mark="stale")["count"] == 2
    assert result.stdout == "[6, 6]\n"


@pytest.mark.parametrize(
    ("package", "script", "worker"),
    [(DASK, "separate_dask.py", "Dask worker first"), ("pyspark==4.0.1", "spark_job.py", "Spark executor 0")],
)
def test_with_only_variables_a_tasks_finding_reaches_the_driver(
    tool, native, programs, tmp_path, package, script, worker
):
    python = venv("3.11", package)
    offline = [tool("unshare"), "--map-root-user", "--net", "sh", "-c", f'{tool("ip")} link set lo up; exec "$@"', "sh"]
    given = json.dumps(variables("--on-error", "raise", "--own", str(programs)))
    env = {"NATIVE": native, "PYSPARK_PYTHON": python, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_WORKER_DIR": tmp_path}
    job = run([*offline, python, programs / script, given], env=env, cwd=tmp_path, timeout=300)
    for words in ["error[use-after-free]", "native.c:", "python  total", worker]:
        assert words in job.stdout, job.stdout + job.stderr
    assert job.stdout.endswith("\n6\n")


def test_a_thousand_reports_merge(faults, tmp_path):
    seamsan(faults, "all", flags=["--keep-going", "--report-dir", tmp_path])
    (report,) = tmp_path.iterdir()
    text = report.read_text()
    report.unlink()
    for rank in range(1000):
        (tmp_path / f"{rank}.json").write_text(text.replace('"rank": null', f'"rank": {rank}'))
    merged = seamsan(tmp_path, action="report")
    assert [len(finding["origins"]) for finding in merged.errors] == [1000] * 4
    assert "(ranks 0-999)" in merged.stderr
