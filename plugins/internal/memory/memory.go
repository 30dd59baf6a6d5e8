// Package memory has the kubelet reserve memory for the system. A new node does so from the start,
// and an upgraded one once its pods leave room.
package memory

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
)

// reserve has a KubeletConfiguration keep memory from all pods together, unless it says how much
// itself. A pod that takes too much then meets that limit, and not the machine's. withControlPlane is
// for an engine whose control plane runs outside the pods.
func reserve(config sdk.Object, withControlPlane bool) error {
	// The memory manager wants reservedMemory to add up to all that is reserved.
	if config.Get("kubeReserved", "memory") != nil || config.Get("systemReserved", "memory") != nil ||
		config.Get("reservedMemory") != nil {
		return nil
	}
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return os.NewSyscallError("sysinfo", err)
	}
	total := uint64(machine.Totalram) * uint64(machine.Unit) >> 20 //nolint:unconvert // it has 32 bits on some boards
	config.Set(fmt.Sprint(reservedMiB(total, withControlPlane), "Mi"), "kubeReserved", "memory")
	return nil
}

// reservedMiB is a share on a small board, which must still have room for pods.
func reservedMiB(total uint64, withControlPlane bool) uint64 {
	const most, step = 512, 16
	reserved := min(total/6, most)
	if withControlPlane {
		reserved += min(total/3, most)
	}
	return reserved / step * step // the total differs a little from boot to boot
}
