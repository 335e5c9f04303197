#!/bin/sh
# Prints a TLS Secret for each member, signed by a CA whose key is then thrown away. Needs OpenSSL 3.
set -eu

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# issue NAME [OPTION]...
issue() {
    name=$1
    shift
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 365 \
        -subj "/CN=$name" -keyout "$name.key" -out "$name.crt" "$@" 2>log || {
        cat log >&2
        exit 1
    }
}

issue ca
for member in zk-0 zk-1 zk-2; do
    issue $member -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE
    cat <<END
---
apiVersion: v1
kind: Secret
metadata:
  name: $member-tls
type: kubernetes.io/tls
data:
  tls.key: $(openssl base64 -A -in $member.key)
  tls.crt: $(openssl base64 -A -in $member.crt)
  ca.crt: $(openssl base64 -A -in ca.crt)
END
done
