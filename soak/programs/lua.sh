set -euo pipefail
cp -r "$1" tests
cd tests
# _U leaves out the tests that are slow or need C modules. The lines that are dropped have times, sizes and random choices.
../lua -e '_U = true' all.lua | grep -E 'FILE|OK'
