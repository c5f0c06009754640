#!/usr/bin/env bash
# For scripts to source: a virtual machine with Debian's Linux 6.1, under emulation.

# shellcheck disable=SC2034 # The scripts use these.
readonly QEMU=(qemu-system-x86_64 -accel tcg -nic none -nodefaults -no-reboot -display none -serial stdio)
# shellcheck disable=SC2034
readonly QUICK_BOOT='console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests mitigations=off'

# Sets `kernel` to a folder with what matches the patterns in the package that this one depends on. That is only
# unpacked, and is kept for the next time.
fetch_kernel() {
    local package
    package=$(apt-cache depends "$1" | grep -om1 'linux-image-6\.1\.[^ ]*') || {
        echo "apt knows of no Linux 6.1; this needs Debian 12 on amd64, after apt-get update" >&2
        exit 1
    }
    kernel=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../build/kernels/$package
    [[ ! -d $kernel ]] || return 0
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package"
    mkdir -p "$kernel.new"
    dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x -C "$kernel.new" --wildcards './boot/vmlinuz-*' "${@:2}"
    mv "$kernel.new" "$kernel"
}

# Begins the folder `root`, with busybox, that first process, and the kernel's modules.
make_root() {
    mkdir -p root/{bin,dev,modules,proc,sys,tmp}
    cp "$1" root/init
    cp /bin/busybox root/bin
    ln -s busybox root/bin/sh
    find "$kernel" -name '*.ko' -exec cp -t root/modules {} +
}

# Adds programs or libraries at their own paths, with the libraries that they need.
add_to_root() {
    { printf '%s\n' "$@" && ldd "$@" | grep -o '[[:space:]]/[^ ]*'; } | xargs -n 1 | sort -u |
        xargs cp --parents --dereference -t root
}

pack_root() {
    (cd root && find . | busybox cpio -o -H newc 2>/dev/null) >initramfs
}
