# Redis under its own benchmark, with a save in a child.
set -eu
redis-server --port 0 --unixsocket socket --dir . > log &
ask() { redis-cli -s socket "$@"; }
until ask ping > /dev/null 2>&1; do sleep 0.1; done
redis-benchmark -s socket -n 20000 -r 1000 -P 16 -t set,get,incr,lpush,sadd,hset,zadd -q > /dev/null
ask bgsave
ask eval 'for i = 1, 5000 do redis.call("append", "text", i) end return redis.call("strlen", "text")' 0
ask llen mylist
ask shutdown nosave
wait
