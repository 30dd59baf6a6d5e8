# Chooses a root slot, as grub.cfg does and by the same variables:
#   keelson_slot   the committed slot, a or b
#   keelson_trial  a slot to try first
#   keelson_tries  how many more boots the trial gets, 0 to 9
#   keelson_limit  how many seconds each of them gets, for the trial's timer
#
# The slots are the partitions named keelson-a and keelson-b on the disk
# "${devtype} ${devnum}", which U-Boot sets when it finds this script. A board
# may set keelson_args, and keelson_boot in place of the default below. That
# adds the arguments in a FIT that Keelson has built, which bootm then verifies.
#
#   mkimage -T script -C none -d u-boot.cmd boot.scr

if test "${keelson_slot}" = b; then
	setenv keelson_order b a
else
	setenv keelson_order a b
fi

# A try that cannot be counted is not made, or a bad slot would be tried for ever.
if test -n "${keelson_trial}" && test "${keelson_tries}" -gt 0; then
	setexpr keelson_tries ${keelson_tries} - 1
	if saveenv; then
		setenv keelson_order trial ${keelson_order}
	fi
fi

if test -z "${keelson_boot}"; then
	setenv keelson_boot 'load ${devtype} ${devnum}:${keelson_part} ${kernel_addr_r} /boot/fitImage && run keelson_fit'
fi
setenv keelson_fit 'if fdt addr ${kernel_addr_r} && fdt get value keelson_signed /configurations/keelson bootargs; then
	setenv bootargs ${bootargs} ${keelson_signed}
	bootm ${kernel_addr_r}#keelson
else
	bootm ${kernel_addr_r}
fi'

for keelson_choice in ${keelson_order}; do
	setenv keelson_this ${keelson_choice}
	setenv keelson_mark
	if test ${keelson_choice} = trial; then
		# The variable's own text must not reach the kernel.
		if test "${keelson_trial}" = b; then setenv keelson_this b; else setenv keelson_this a; fi
		setenv keelson_mark keelson.trial=${keelson_limit}
	fi
	echo "Keelson: booting slot ${keelson_this}"
	if part number ${devtype} ${devnum} keelson-${keelson_this} keelson_part && part uuid ${devtype} ${devnum}:${keelson_part} keelson_uuid; then
		setenv bootargs root=PARTUUID=${keelson_uuid} ro rootwait panic=10 keelson.slot=${keelson_this} ${keelson_mark} ${keelson_args}
		run keelson_boot
	fi
	echo "Keelson: slot ${keelson_this} cannot be booted"
done
sleep 10
reset
