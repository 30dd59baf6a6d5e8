package memory

import (
	"testing"

	"keelson.dev/keelson/sdk"
)

func TestReservedMemoryLeavesASmallBoardRoom(t *testing.T) {
	for total, want := range map[uint64][2]uint64{950: {144, 464}, 1900: {304, 816}, 24000: {512, 1024}} {
		if got := [2]uint64{reservedMiB(total, false), reservedMiB(total, true)}; got != want {
			t.Errorf("of %d MiB, %v are reserved, want %v", total, got, want)
		}
	}
}

func TestTheBoardsReservationWins(t *testing.T) {
	for field, isOwn := range map[string]bool{"cpu": false, "memory": true} {
		config := sdk.Object{"systemReserved": sdk.Object{field: "1"}}
		if err := reserve(config, false); err != nil || (config["kubeReserved"] == nil) != isOwn {
			t.Errorf("got %v (%v)", config, err)
		}
	}
}
