# Runs the server under its own benchmark, on loopback.
set -euo pipefail
export PGDATA=$PWD/data PGHOST=127.0.0.1 PGPORT=5432 PGUSER=soak PGDATABASE=postgres
initdb --username=soak --auth=trust --no-sync --no-locale >&2
pg_ctl start --log=log --options="-c listen_addresses=$PGHOST -c unix_socket_directories= -c fsync=off" >&2
trap 'pg_ctl stop >&2; cat log >&2' EXIT
pgbench --initialize --quiet >&2
pgbench --client=4 --jobs=2 --transactions=500 --random-seed=1 | grep 'actually processed'
psql --no-psqlrc --command='select count(*), sum(delta) from pgbench_history' \
    --command="select md5(string_agg(abalance::text, ',' order by aid)) from pgbench_accounts"
