package watch

import (
	"errors"
	"fmt"
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

func networkSignal() *signal {
	return &signal{what: "the network", follow: followRoutes}
}

func followRoutes(changed func(topic string)) (io.Closer, error) {
	const groups = unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR |
		unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
	known := addresses{}
	return followNetlink(unix.NETLINK_ROUTE, groups, func(fd int) {
		if known.drain(fd) {
			changed(anyTopic)
		}
	})
}

// addresses has what the kernel last said of each, since the last news of any
// other kind. The owner of a floating address may renew it every second.
type addresses map[string]string

func (a addresses) drain(fd int) (changed bool) {
	// A longer message is cut short, and so counts as news.
	var buffer [512]byte
	for {
		switch n, err := unix.Read(fd, buffer[:]); {
		case errors.Is(err, unix.ENOBUFS): // messages were lost
			clear(a)
			changed = true
		case err != nil:
			return changed
		default:
			changed = a.isNews(buffer[:n]) || changed
		}
	}
}

func (a addresses) isNews(datagram []byte) bool {
	messages, err := syscall.ParseNetlinkMessage(datagram)
	var attributes []syscall.NetlinkRouteAttr
	if err == nil && len(messages) == 1 && messages[0].Header.Type == unix.RTM_NEWADDR {
		attributes, _ = syscall.ParseNetlinkRouteAttr(&messages[0]) // with none it is news
	}
	if len(attributes) == 0 {
		clear(a)
		return true
	}
	// The header has the prefix, the flags and the scope, and ends with the link.
	header := messages[0].Data[:unix.SizeofIfAddrmsg]
	key, state := string(header[4:]), string(header)
	for _, attribute := range attributes {
		switch attribute.Attr.Type {
		case unix.IFA_ADDRESS:
			key += string(attribute.Value)
		case unix.IFA_CACHEINFO: // lifetimes, whose end is announced
		default:
			state += fmt.Sprintf(" %d=%x", attribute.Attr.Type, attribute.Value)
		}
	}
	news := a[key] != state
	a[key] = state
	return news
}
