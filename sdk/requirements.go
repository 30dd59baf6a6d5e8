package sdk

// Requirements is what a component needs of the OS image, besides its Modules
// and Services. "keelson doctor" and "keelson-image check" read it; a boot does not.
type Requirements struct {
	// Programs are names on the usual PATH, or absolute paths. Here and in
	// KernelOptions, "a|b" is content with either.
	Programs []string
	// KernelOptions, such as "CONFIG_VETH", must be built in or be modules.
	KernelOptions []string
	// Writable folders must be writable and, unless under /run, survive a reboot.
	Writable []string
	// Disabled services must not be started by the init system at boot.
	Disabled []string
	// ServiceConfigs maps a service to a file that the component writes for it.
	// The service's definition must name that file, as a distribution's may not.
	ServiceConfigs map[string]string
}
