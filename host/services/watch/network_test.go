package watch

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// addressMessage is what the kernel sends of 192.0.2.host/32 on link 2.
func addressMessage(kind uint16, host, flags, renewedAt byte) []byte {
	attribute := func(kind uint16, value ...byte) []byte {
		head := unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind}
		header, _ := binary.Append(nil, binary.NativeEndian, head)
		return append(header, value...)
	}
	message := unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 32, Flags: flags, Index: 2}
	address, _ := binary.Append(nil, binary.NativeEndian, message)
	body := slices.Concat(address, attribute(unix.IFA_ADDRESS, 192, 0, 2, host),
		attribute(unix.IFA_CACHEINFO, slices.Repeat([]byte{renewedAt}, 16)...))
	head := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind}
	header, _ := binary.Append(nil, binary.NativeEndian, head)
	return append(header, body...)
}

func TestARenewedAddressWakesNobody(t *testing.T) {
	known := addresses{}
	for i, step := range []struct {
		kind        uint16
		host, flags byte
		news        bool
	}{
		{unix.RTM_NEWADDR, 9, 0, true},
		{unix.RTM_NEWADDR, 10, 0, true},
		{unix.RTM_NEWADDR, 9, 0, false},
		{unix.RTM_NEWADDR, 10, 0, false},
		{unix.RTM_NEWADDR, 9, unix.IFA_F_DEPRECATED, true},
		{unix.RTM_NEWADDR, 9, 0, true},
		{unix.RTM_DELADDR, 9, 0, true},
		{unix.RTM_NEWADDR, 9, 0, true},
	} {
		if got := known.isNews(addressMessage(step.kind, step.host, step.flags, byte(i))); got != step.news {
			t.Errorf("step %d, %+v: news is %t", i, step, got)
		}
	}
	if !known.isNews(addressMessage(unix.RTM_NEWADDR, 9, 0, 0)[:30]) {
		t.Error("a message that was cut short is no news")
	}
}
