"""What the tests of each interface to C share: one library, and programs that take the same arguments."""

from pathlib import Path

from harness import ROOT, compile_c, run, seamsan

SURVEY = ROOT / "tests/core/programs/survey.c"


def survey(*flags):
    return compile_c(SURVEY, "-shared", "-fPIC", *flags, name="libsurvey.so")


def command_for(start, variant, names, library):
    return [*start, library or survey(), variant, *names]


def assert_found(start, source, expected, library=None, **options):
    """`expected` has a part of the sentence and a part of the help for each scenario. They share one process."""
    options.setdefault("cwd", Path(source).parent)
    result = seamsan(*command_for(start, "bug", expected, library), flags=["--keep-going"], **options)
    errors, lines = result.errors, Path(source).read_text().splitlines()
    assert [error["kind"] for error in errors] == ["signature-mismatch"] * len(expected), result.stderr
    for error, (name, (sentence, advice)) in zip(errors, expected.items()):
        assert sentence in error["message"] and advice in "\n".join(error["help"]), result.stderr
        call = next(frame for frame in error["stacks"]["access"] if (frame["file"] or "").endswith(Path(source).name))
        assert lines[call["line"] - 1].endswith(f"@access:{name}"), result.stderr
    return result


def assert_unchanged(start, source, names, library=None, **options):
    options.setdefault("cwd", Path(source).parent)
    command = command_for(start, "fixed", names, library)
    plain, checked = run(command, **options), seamsan(*command, **options)
    assert plain.status == 0 and plain.stdout, plain.stderr
    checked.assert_clean(plain.stdout)
    assert "compared" not in checked.unwatched
    return checked
