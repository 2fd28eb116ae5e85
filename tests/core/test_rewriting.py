"""Random assembly code gives the same results instrumented as plain, and its bad accesses are found."""

import pytest

from harness import compile_c, processor, run, seamsan
from harness.random_code import BAD, BLOCK_SIZE


@pytest.mark.parametrize("seed", range(6))
def test_generated_code_gives_the_same_results(seed, programs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = tmp_path / "functions.S"
    source.write_text("\n".join(processor.Writer(seed).program()))
    driver = compile_c(programs / "generated.c", "-c", name="driver.o")
    assert run(["cc", driver, source, *(["-no-pie"] if seed % 2 else []), "-o", "main"]).status == 0
    plain, watched = run(["./main"]), seamsan("./main")
    assert plain.status == 0
    watched.assert_clean(plain.stdout)
    [module] = watched.report["coverage"]["instrumented"]
    assert module["checked"] > 0.9 * module["accesses"] > 500


DRIVER = f"""
#include <stdlib.h>
extern void (*functions[])(char *, long);
int main(void) {{
    for (int round = 0; round < 3000; round++) {{
        for (int number = 0; functions[number]; number++) {{
            char *block = calloc({BLOCK_SIZE}, 1);
            if (round == ROUND) functions[number](block, 2);
            free(block);
        }}
    }}
}}
"""


@pytest.mark.parametrize("bad_round", [0, 2999], ids=["guarded", "pooled"])
def test_the_bad_one_of_accesses_that_share_a_test_is_named(bad_round, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = processor.Writer(bad_round).program_with_bad_accesses()
    (tmp_path / "functions.s").write_text("\n".join(lines))
    (tmp_path / "driver.c").write_text(DRIVER)
    assert run(["cc", "-g", f"-DROUND={bad_round}", "driver.c", "functions.s", "-o", "main"]).status == 0
    findings = seamsan("./main", flags=["--keep-going"]).report["findings"]
    assert sorted(finding["stacks"]["access"][0]["line"] for finding in findings) == [
        number for number, line in enumerate(lines, 1) if line.endswith(BAD)
    ]
