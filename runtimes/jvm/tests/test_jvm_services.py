def test_each_bad_call_throws_its_finding(jdk):
    result = jdk.check("app.Serving", "3", flags=["--on-error", "raise"])
    result.error("use-after-free", jdk.programs / "app/Serving.java")
    assert result.stdout == "3 thrown\n"


def test_a_sample_has_java_lines_and_the_service_goes_on(jdk):
    result = jdk.check("app.Serving", "300000", flags=["--production"])
    result.error("use-after-free", jdk.programs / "app/Serving.java")
    assert result.stdout == "0 thrown\n"
