# copy-read NAME DIR
# Sends a volume to copy-write. Once that has verified its copy, reports `owner DIR UID GID`.

. ./copy-pair.sh

main() {
    meet open_fifos "$@"
    try "Cannot list $volume" describe '%f %Y %s %h %n' >&3
    exec 3>&-
    try "Cannot read $volume" archive >&4
    exec 4>&-
    try "Cannot tell who owns $volume" owner '' >"$work/report"
    try "Cannot take the checksums of $volume" fingerprint >&5
    exec 5>&-
    [ "$(cat <&6)" = verified ] || fail "The writer stopped before it had verified the copy of $volume"
    cat "$work/report" >"$REPORT"
}

open_fifos() {
    exec 3>"$pair/inventory" 4>"$pair/archive" 5>"$pair/fingerprint" 6<"$pair/verdict"
}

# Not every busybox tar can exclude a name or read a list, and only a single tar sees all the hard links.
# So the top-level names are its arguments. A larger stack raises the kernel's limit on those to 6 MiB.
archive() {
    # shellcheck disable=SC3045
    ulimit -s 32768 2>/dev/null
    data -prune ! -type s -print0 | xargs -0 -r -s 8000000 tar -cf - 2>"$work/tar" || {
        grep -v ': socket ignored$' "$work/tar" >&2
        return 1
    }
}

fingerprint() {
    checksums && attributes && [ ! -s "$work/errors" ] && say end
}

run "$@"
