#!/bin/sh
# Turns the root's archive into an ext4 file system inside the disk. Under fakeroot, which keeps owners and devices.
# Arguments: a work folder that has root.tar and disk.raw, and the file system's offset and size in KiB.
set -eu
PATH=$PATH:/usr/sbin:/sbin
cd "$1"

mkdir -m 755 root
tar --extract --file root.tar --directory root --numeric-owner --same-permissions
rm root.tar
mv root/boot/parts parts
mke2fs -q -t ext4 -L fabemu-lab -d root -E "offset=$(($2 * 1024))" disk.raw "$3k"
