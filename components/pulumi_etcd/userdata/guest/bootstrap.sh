#!/bin/sh
# Sets this machine up as a pulumi-etcd member. Running it again is safe.
set -eu
umask 022
PATH=$PATH:/usr/sbin:/sbin
changed=

finish() {
    [ "$1" = 0 ] && return
    message="pulumi-etcd: boot failed while $step: ${why:-exit status $1}"
    echo "$message" >&2
    # A VMware console cannot be read through its API.
    command -v vmtoolsd >/dev/null &&
        vmtoolsd --cmd "info-set guestinfo.pulumi-etcd.boot $(echo "$message" | base64 -w0)" || :
    echo "$message" >/dev/console
}
trap 'finish $?' EXIT

try() {
    why=$("$@" 2>&1)
    why=
}

replace() {
    mkdir -p "${1%/*}/" && (umask 077 && cat >"$1.partial") &&
        chmod "$2" "$1.partial" || return
    if [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$(sha256sum <"$1.partial")" ]; then
        rm "$1.partial"
    else
        sync "$1.partial" && mv "$1.partial" "$1" && echo changed
    fi
}

put() {
    step="writing $1"
    why=$(replace "$@" 2>&1)
    changed=$changed$why
    why=
}

step="looking for Python 3.9 or later, which the image must have"
try python3 -c 'import bz2, ssl, sys; sys.exit(sys.version_info < (3, 9) and "found " + sys.version)'
@programs@
step="making the etcd user"
getent group etcd >/dev/null || try groupadd --system etcd
getent passwd etcd >/dev/null ||
    try useradd --system --gid etcd --no-create-home --home-dir @disk@ --shell /bin/false etcd

step="making its folders"
try mkdir -p @home@ @binaries@ @disk@

@files@
step="starting the agent"
try systemctl daemon-reload
try systemctl enable etcd-bootstrap.service
try systemctl --no-block "${changed:+re}start" etcd-bootstrap.service

step="noting that it has finished"
try sync -f /etc/systemd/system /usr/local/bin @library@ @home@ @binaries@
try touch @library@/installed
