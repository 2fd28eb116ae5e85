# Commits, merges, rebases, packs and clones.
set -euo pipefail
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null
export GIT_{AUTHOR,COMMITTER}_NAME=Soak GIT_{AUTHOR,COMMITTER}_EMAIL=soak@example.invalid
export GIT_{AUTHOR,COMMITTER}_DATE=2020-01-01T00:00:00Z
commits() {
    for round in {1..10}; do
        for file in {1..10}; do seq "$round" "$file" 3000 > "$1-$file.txt"; done
        git add . && git commit --quiet --message "$1 $round"
    done
}
git init --quiet --initial-branch=main origin && cd origin
commits base
git switch --quiet --create side && commits side
git switch --quiet main && commits main
git rebase --quiet main side && git switch --quiet main && git merge --quiet --no-ff --no-edit side
git gc --quiet --aggressive
git clone --quiet --no-local . ../clone && cd ../clone
git fsck --strict
git log --graph --patch --stat | cksum
git blame base-3.txt | cksum
git grep --threads=4 --count '^1.*7$'
git rev-parse HEAD
