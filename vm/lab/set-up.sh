#!/bin/sh
# Runs inside the lab VM's new root, once its packages and files are there: the user, the services and the boot loader.
set -eu

echo fabemu-lab >/etc/hostname
printf '127.0.0.1 localhost\n127.0.1.1 fabemu-lab\n::1 localhost\n' >/etc/hosts
echo LANG=C.UTF-8 >/etc/default/locale
useradd --create-home --shell /bin/bash --groups adm lab
chmod 440 /etc/sudoers.d/lab
systemctl --quiet enable systemd-networkd.service
systemctl --quiet disable systemd-networkd-wait-online.service apt-daily.timer apt-daily-upgrade.timer
ldconfig

# Nothing of the building machine's network stays. The sources become those that apt ships as its example.
rm -f /etc/apt/apt.conf.d/99mmdebstrap /etc/apt/sources.list.d/*
grep '^deb ' /usr/share/doc/apt/examples/sources.list >/etc/apt/sources.list
ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf

# GRUB for BIOS and for UEFI. grub-install would need a block device, so the parts are left for disk.py to place.
mkdir /boot/parts
cd /boot/parts
cat >embedded.cfg <<'END'
search --label fabemu-lab --set root
set prefix=($root)/boot/grub
END
grub() {
    grub-mkimage --config embedded.cfg --prefix /boot/grub "$@" part_msdos ext2 search normal linux serial terminal
}
grub --format i386-pc --output core.img biosdisk
grub --format x86_64-efi --output bootx64.efi efi_gop
cp /usr/lib/grub/i386-pc/boot.img .
mkfs.fat -C -n EFI efi.img 16384 >/dev/null
mmd -i efi.img ::EFI ::EFI/BOOT
mcopy -i efi.img bootx64.efi ::EFI/BOOT/BOOTX64.EFI
