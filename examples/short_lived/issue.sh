#!/bin/sh
# Issues every certificate anew into the given folder, each with a new key and for one day.
set -eu
umask 077
mkdir -p "$1"
cd "$1"
echo '*' >.gitignore

new_key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
[ -f ca.pem ] || openssl req -x509 $new_key -subj /CN=issuer -days 3650 -keyout ca.key -out ca.pem \
    -addext keyUsage=keyCertSign

issue() {
    file=$1 name=$2
    shift 2
    openssl req -x509 $new_key -CA ca.pem -CAkey ca.key -subj "/CN=$name" -days 1 \
        -addext basicConstraints=CA:FALSE "$@" -keyout "$file.key" -out "$file.pem"
}

for role in server peer; do
    issue $role main-$role -addext extendedKeyUsage=serverAuth,clientAuth \
        -addext subjectAltName=DNS:localhost,IP:127.0.0.1
done
issue admin root -addext extendedKeyUsage=clientAuth
issue client-app app -addext extendedKeyUsage=clientAuth
issue client-other other -addext extendedKeyUsage=clientAuth
