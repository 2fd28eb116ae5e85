# Runs a Go test program, and writes its verdicts as JUnit does.
"$1" -test.v | tee verdicts.txt
status=${PIPESTATUS[0]}
{
    echo '<testsuite>'
    sed -nE 's/[&<>"]/_/g
        s|^ *--- PASS: (\S+).*|<testcase name="\1"/>|p
        s|^ *--- FAIL: (\S+).*|<testcase name="\1"><failure/></testcase>|p
        s|^ *--- SKIP: (\S+).*|<testcase name="\1"><skipped/></testcase>|p' verdicts.txt
    echo '</testsuite>'
} > junit.xml
exit "$status"
