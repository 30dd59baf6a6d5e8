# shellcheck shell=sh
# Sourced before the init system runs: what the board demands, what is in force, and how to tell whoever is there.

# It sets required, encrypt, and the recipients of the recovery key, with commas. Unless has_fleet_key is true,
# those are the release keys.
. /usr/share/keelson/protections

say() { echo "keelson-preinit: $*" >&2; }

# /dev/console is only one of them, and on a PC it is not the screen.
consoles() { sed 's,[^ ]\+,/dev/&,g' /sys/class/tty/console/active; }

tell() {
	for console in $(consoles); do echo "keelson-preinit: $*" >>"$console" || :; done
}

refuse() {
	tell "$@"
	exit 1
}

demands() { case " $required " in *" $1 "*) ;; *) return 1 ;; esac; }

# A signed kernel's command line is fixed, so what the boot loader chose is in this file.
signed_boot=/run/keelson-boot/arguments

on_trial() { grep -qs '\(^\| \)keelson\.trial=' /proc/cmdline $signed_boot; }

# Prints the path of a variable, which may not exist.
efi_variable() {
	variables=/sys/firmware/efi/efivars
	[ ! -d $variables ] || mountpoint -q $variables || mount -t efivarfs -o nosuid,nodev,noexec efivarfs $variables
	echo "$variables/$1"
}

# A variable's value follows four bytes of attributes.
secure_boot() {
	[ -e $signed_boot ] &&
		[ "$(od -An -tx1 -j4 "$(efi_variable SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c)" 2>/dev/null)" = " 01" ]
}

verified_root() { grep -qs ^KEELSON-VERITY- "/sys/dev/block/$(mountpoint -d /)/dm/uuid"; }

check_boot() {
	! demands verified-root || verified_root ||
		refuse "this release demands a verified root, and was booted without one; install it from its disk image"
	! demands secure-boot || secure_boot ||
		refuse "this release demands Secure Boot, which is off; enroll the board's keys in the firmware, and turn it on"
}
