# Arrays, patterns, subshells, pipelines, traps and jobs.
set -euo pipefail
declare -A counts
for ((n = 0; n < 5000; n++)); do
    printf -v word %x $((n * n % 997))
    [[ $word =~ ^([0-9]*)[a-f] ]] && counts[x${BASH_REMATCH[1]}]+=${word//[0-9]/}
done
for key in "${!counts[@]}"; do echo "$key ${#counts[$key]}"; done | sort | cksum
factorial() { (($1 < 2)) && echo 1 || echo $(($1 * $(factorial $(($1 - 1))))); }
for n in {1..12}; do factorial "$n" > "job-$n" & done
wait
paste <(cat job-{1..6}) <(cat job-{7..12})
trap 'echo trapped' USR1
kill -USR1 $$
coproc cat
echo "through a coprocess" >&"${COPROC[1]}"
read -r line <&"${COPROC[0]}"
echo "$line"
