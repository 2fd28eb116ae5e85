import pytest

from harness import SEAMSAN, run, seamsan

RULE = "suppress use-after-free: known\n  access: stale_read\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("seamsan.toml", "align = 8\n"),
        ("seamsan.toml", '\ufeff\r\n  align\t=  "8"  # tight\r\n\r\nrepeat = 2\r\nthorough = false'),
        ("seamsan.toml", "[tool.seamsan]\nalign = 8\n"),
        ("pyproject.toml", '[project]\nname = "app"\n\n[tool.seamsan]\nalign = 8\nkeep_going = true\n'),
    ],
)
def test_a_setting_acts_as_its_option(faults, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    command = [faults, "read", "24", "24"]
    seamsan(*command, cwd=tmp_path).error("buffer-overflow")
    seamsan(*command, flags=["--config", tmp_path / name]).error("buffer-overflow")
    seamsan(*command, cwd=tmp_path, flags=["--align", "16"]).assert_clean()
    seamsan(*command, cwd=tmp_path, flags=["--no-config"]).assert_clean()


def test_the_file_is_found_up_to_the_root_of_a_repository(faults, tmp_path):
    (tmp_path / "seamsan.toml").write_text('suppressions = ["known.supp"]\n')
    (tmp_path / "known.supp").write_text(RULE)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/pyproject.toml").write_text("[another tool's mistake\n")
    (tmp_path / "src/.git").mkdir()
    seamsan(faults, "stale", cwd=tmp_path / "src").error("use-after-free")
    (tmp_path / "src/.git").rename(tmp_path / ".git")
    seamsan(faults, "stale", cwd=tmp_path / "src").assert_clean("total 42\n")


def test_a_merged_report_stays_out_of_the_report_folder(faults, tmp_path):
    (tmp_path / "seamsan.toml").write_text('report-dir = "reports"\nthorough = true\n')
    seamsan(faults, "stale", cwd=tmp_path)
    assert run([SEAMSAN, "report", "reports"], cwd=tmp_path).status == 23
    assert len(list((tmp_path / "reports").iterdir())) == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("alignn = 8", "`alignn` is not a setting"),
        ("align = 3", "`align` can't be 3: it must be a power of two from 1 to 4096"),
        ('guard = "left"', '`guard` can\'t be "left": it must be one of "after", "before"'),
        ('thorough = "yes"', "`thorough` must be true or false"),
        ("leaks = false", "`leaks` takes a string or a whole number, not this boolean"),
        ('time-limit = "soon"', '`time-limit` can\'t be "soon": it must be a time'),
        ("guard = before", "string values must be quoted"),
        ("seed = 2", "duplicate key"),
    ],
)
def test_a_mistake_gets_its_file_line_and_cause_before_the_program_starts(faults, tmp_path, line, cause):
    (tmp_path / "seamsan.toml").write_text(f"seed = 1\n\n{line}\n")
    result = seamsan(faults, "status", "0", cwd=tmp_path)
    assert (result.status, result.stdout) == (125, "")
    assert result.stderr.startswith(f"seamsan: seamsan.toml:3: {cause}")


@pytest.mark.parametrize("table", ["tool.SeamSan", "tool.seam-san", "tool.seamscan", "tools.seamsan", "seamsan"])
@pytest.mark.parametrize("action", ["run", "hunt"])
def test_a_misspelt_table_is_named_in_the_summary(faults, tmp_path, table, action):
    (tmp_path / "pyproject.toml").write_text(f"[tool.seaborn]\n\n[{table}]\nalign = 8\n")
    result = seamsan(faults, "status", "0", action=action, cwd=tmp_path)
    result.assert_clean()
    assert result.unwatched == f"the settings under [{table}] at pyproject.toml:3 were not read; write [tool.seamsan]"


@pytest.mark.parametrize("name", ["SeamSan.toml", ".seamsan.toml"])
def test_a_misspelt_file_is_named(faults, tmp_path, name):
    (tmp_path / name).write_text("align = 8\n")
    warning = f"the settings in {name} were not read; name the file seamsan.toml"
    assert seamsan(faults, "status", "0", flags=["--report-dir", "saved"], cwd=tmp_path).unwatched == warning
    assert f"seamsan: {warning}" in seamsan("saved", action="report", cwd=tmp_path).stderr
    assert seamsan(faults, "status", "0", flags=["--config", name], cwd=tmp_path).unwatched == ""
