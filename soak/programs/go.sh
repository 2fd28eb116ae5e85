# The go command is static, so only the program that it builds is watched.
set -euo pipefail
CGO_ENABLED=1 GOTOOLCHAIN=local go build -o sorter sorter.go
./sorter
