# check
# Exits 0 only if this image has every tool and option that the other scripts use, and otherwise names what it lacks.
# It cannot share their prelude, which needs some of those tools.

: "${REPORT:=/dev/termination-log}" "${SCRATCH:=/scratch}"
trap 'exit 143' TERM INT
missing=

# need NAME COMMAND
need() {
    (eval "$2") >/dev/null 2>&1 || missing="$missing, $1"
}

stop_if_missing() {
    [ -n "$missing" ] || return 0
    echo "The helper image lacks: ${missing#, }. Use a busybox image" >"$REPORT"
    exit 1
}

for tool in awk cat chmod chown cmp cp du find grep id mkdir mkfifo mktemp rm sed sh sha256sum sleep sort stat \
    sync tail tar touch tr uniq wc xargs; do
    need $tool "command -v $tool"
done
stop_if_missing

if ! work=$(mktemp -d "$SCRATCH/check.XXXXXX" 2>&1) || ! cd "$work"; then
    echo "Cannot write to $SCRATCH: $work" >"$REPORT"
    exit 1
fi
mkdir from to
echo text >from/file
need 'sh with pipefail' 'set -o pipefail'
need 'a readable /proc/self/mountinfo' 'cat /proc/self/mountinfo'
need 'find -mindepth, -maxdepth, -perm +MODE, -print0 and -quit' \
    'find . -mindepth 1 -maxdepth 2 -perm +6000 -print0 -quit'
need 'find -exec +' 'find . -user 0 -group 0 -path ./x -prune -o -exec cat from/file {} + 2>&1 | grep text'
need 'find that keeps .// in paths' 'find .// | grep -Fx .//from/file'
need 'stat -c' 'stat -c "%f %s %h %n" from/file | grep " 5 1 from/file"'
need 'cp -l --parents' 'cp -lP --parents from/file to && cat to/from/file'
need 'touch -h, -r and -d @SECONDS' 'touch -r . from/file && touch -h -d @7 from/file && stat -c %Y from/file | grep -x 7'
need 'xargs -0 and -s' 'printf "from/file\0" | xargs -0 -r -s 8000000 cat'
need 'tar --no-same-permissions' 'tar -cf archive from && cd to && tar -xo --no-same-permissions -f ../archive'
# Syncing the scratch volume would wait for the node's whole disk.
need 'sync -f' 'sync -f /proc'
stop_if_missing
