#!/usr/bin/env bash
# For scripts to source: hosts that are network namespaces with no way out, and the processes on them. A script
# calls `isolate`, which runs it again in namespaces of its own, where `is_isolated` holds.

readonly NODES=(node-1 node-2 node-3)
readonly PATIENCE_SECONDS=90
# Once the first process in these has ended, however it did, the kernel removes all that it made or started.
readonly UNSHARE=(unshare --net --pid --mount-proc --kill-child)
declare -rA ADDRESS=([node-1]=192.0.2.1 [node-2]=192.0.2.2 [node-3]=192.0.2.3 [zookeeper]=192.0.2.4)
declare -A pid=()

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# ---- Outside the namespaces

skip_without_privilege() {
    local refusal
    refusal=$("${UNSHARE[@]}" true 2>&1) && return
    echo "${0##*/}: SKIPPED, since it needs the privilege to make namespaces; run it as root ($refusal)"
    exit 0
}

leave() {
    local status=$?
    if kill -KILL "$inside" 2>/dev/null; then wait "$inside" 2>/dev/null || true; fi
    if ((status == 0 || status > 128)); then
        rm -rf "$work"
    else
        echo "${0##*/}: failed. The logs, the data and the lines that differ are in $work" >&2
    fi
}

# Runs this script with the arguments, in a new directory that is kept only if it fails.
isolate() {
    work=$(mktemp -d --tmpdir "flowring-${0##*/}.XXXXXX")
    echo "${0##*/}: working in $work"
    env --chdir="$work" "${UNSHARE[@]}" "$(realpath "$0")" "$@" &
    inside=$!
    trap leave EXIT
    trap 'exit 130' INT TERM HUP
    wait "$inside"
}

# ---- Inside them

is_isolated() { [[ $$ == 1 && $PWD == */flowring-${0##*/}.* ]]; }

# Joins them by the bridge "switch", and lists them in the file "hosts".
create_hosts() {
    local host
    mount -t tmpfs hosts /run # So that the namespaces' names are this run's alone.
    ip link add switch up type bridge
    for host in "$@"; do
        ip netns add "$host"
        ip link add "$host" up master switch type veth peer name eth0 netns "$host"
        ip -n "$host" address add "${ADDRESS[$host]}/24" dev eth0
        ip -n "$host" link set eth0 up
        ip -n "$host" link set lo up
        echo "${ADDRESS[$host]} $host" >>hosts
    done
    echo "127.0.0.1 localhost $HOSTNAME" >>hosts
}

# Sends the signal, and returns the status with which the process ends.
stop() {
    local process=${pid[$1]}
    unset "pid[$1]"
    { kill "-$2" "$process" && wait "$process"; } 2>/dev/null
}

require_running() {
    local name
    for name in "${!pid[@]}"; do
        kill -0 "${pid[$name]}" 2>/dev/null || fail "$name ended by itself"
    done
}

await() {
    local deadline=$((SECONDS + PATIENCE_SECONDS))
    until "$@"; do
        require_running
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}

# Takes a command that prints the status in JSON.
is_drained() {
    (($(cat out/*/app.log* 2>/dev/null | wc -l) >= $(wc -l <app.log))) &&
        [[ $("$@" | jq '[.nodes[] | select(.queued == 0)] | length') == "${#NODES[@]}" ]]
}

# Compares out/NODE/app.log with app.log, which is sorted.
audit() {
    local node kind
    sort out/*/app.log* >arrived
    uniq arrived | comm -13 - app.log >missing
    uniq arrived | comm -23 - app.log >foreign
    uniq -d arrived >repeated
    printf '%-30s%10d\n' 'lines written' "$(wc -l <app.log)"
    for node in "${NODES[@]}"; do printf '%-30s%10d\n' "lines on $node" "$(cat "out/$node"/app.log* | wc -l)"; done
    for kind in missing repeated foreign; do printf '%-30s%10d\n' "lines $kind" "$(wc -l <$kind)"; done
    [[ ! -s missing && ! -s repeated && ! -s foreign ]]
}
