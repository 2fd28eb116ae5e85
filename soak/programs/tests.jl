# Runs files of Julia's own tests, and writes each one's counts as a JUnit case.
using Test

Test.TESTSET_PRINT_ENABLE[] = false

count(result, kind) = Int(result isa kind)
count(set::Test.DefaultTestSet, kind) = sum(it -> count(it, kind), set.results; init = kind == Test.Pass ? set.n_passed : 0)

open("junit.xml", "w") do junit
    println(junit, "<testsuite>")
    for file in ARGS
        scope = Core.eval(Main, :(module $(gensym()) using Test, Random end))
        passed, failed = try
            count(@testset("$file", begin Base.include(scope, abspath(file)) end), Test.Pass), 0
        catch outcome
            outcome isa Test.TestSetException || rethrow()
            outcome.pass, outcome.fail + outcome.error
        end
        println(junit, "<testcase name=\"$file: $passed passed, $failed failed\"/>")
    end
    println(junit, "</testsuite>")
end
