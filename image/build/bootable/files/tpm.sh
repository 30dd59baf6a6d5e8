# shellcheck shell=sh
# Sourced by the program encryption: seals a LUKS2 header's key in the TPM. $work is a private folder in memory.

export TPM2TOOLS_TCTI=device:/dev/tpmrm0
signature=/run/systemd/tpm2-pcr-signature.json
policy_key=/run/systemd/tpm2-pcr-public-key.pem

# What a seal asks for. Each level adds to the one before. Whoever can boot a system of their own can replay PCR 11,
# so the signed policy holds only together with PCR 7, which has the state of Secure Boot and its keys, and PCR 12,
# which has whatever was added to the signed kernel arguments.
this_tpm=1 signed_policy=2 and_secure_boot=3

has_tpm() { [ -c /dev/tpmrm0 ]; }

tpm_is_announced() {
	[ ! -e /sys/firmware/acpi/tables/TPM2 ] || return 0
	for node in $(grep -rls --include=compatible tpm /sys/firmware/devicetree/base/); do
		# NXP has a timer of that name.
		grep -qs '^fsl,' "$node" || grep -qs disabled "${node%/*}/status" || return 0
	done
	return 1
}

# udev has not run yet. Each round may bring up a bus, with more devices on it.
load_drivers() { find /sys/devices -name modalias -exec sort -u {} + 2>/dev/null | xargs -d '\n' modprobe -abq || :; }

await_tpm() {
	for round in $(seq 10); do
		! has_tpm || return 0
		[ "$round" != 1 ] || say "waiting for the TPM"
		load_drivers
		has_tpm || sleep 2
	done
	has_tpm
}

# Makes the signed policy false for the rest of the boot. It comes before anything on the partition is read, since
# that may be a thief's own, with a drop-in that makes him root.
close_policy() {
	[ -e $signature ] || return 0
	has_tpm || [ -e "$(efi_variable StubPcrKernelImage-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f)" ] || return 0
	await_tpm && tpm2_pcrextend "11:sha256=$(printf keelson-unlocked | sha256sum | cut -d' ' -f1)" ||
		refuse "the firmware has a TPM, but it does not answer; if it has died, turn it off in the firmware"
}

read_header() { cryptsetup luksDump --dump-json-metadata "$1" >"$work/metadata"; }

# Prints "TOKEN:KEYSLOT:LEVEL" for each seal in the header that was last read, the strictest first.
seals() {
	jq -r '[.tokens | to_entries[] | select(.value.type == "systemd-tpm2" and .value.keyslots[0]) |
		[.key, .value.keyslots[0], if .value["tpm2-pcrs"] == [7, 12] then 3 elif .value.tpm2_pubkey then 2 else 1 end]] |
		sort_by(-.[2])[] | join(":")' "$work/metadata"
}

# New keys in the firmware change PCR 7, so it is used only if the fleet is sure to read the recovery key.
# A release key may be in an HSM that only signs.
possible_level() {
	if [ ! -e $signature ]; then
		echo $this_tpm
	elif $has_fleet_key && secure_boot; then
		echo $and_secure_boot
	else
		echo $signed_policy
	fi
}

# add_seal DEVICE LEVEL UNLOCK-OPTION does nothing if the header has a seal to the same policy.
add_seal() {
	pcrs='' public_key=''
	[ "$2" -lt $signed_policy ] || public_key=$policy_key
	[ "$2" -lt $and_secure_boot ] || pcrs=7:sha256+12:sha256
	SYSTEMD_LOG_LEVEL=warning systemd-cryptenroll "$3" --tpm2-device=auto --tpm2-pcrlock= --tpm2-pcrs="$pcrs" \
		--tpm2-public-key="$public_key" "$1"
}

# seal DEVICE LEVEL UNLOCK-OPTION leaves one seal. The others go only once the TPM has opened that one.
seal() {
	add_seal "$@" && read_header "$1" || return
	all=$(seals)
	for good in $all; do
		[ "${good##*:}" = "$2" ] && cryptsetup open --test-passphrase --token-only --token-id "${good%%:*}" "$1" || continue
		others=$(echo "$all" | awk -F: -v good="$good" '$0 != good { print $2 }' | paste -sd,)
		[ -z "$others" ] || SYSTEMD_LOG_LEVEL=warning systemd-cryptenroll --wipe-slot="$others" "$1"
		return
	done
	return 1
}
