package machine

import (
	"net"
	"net/netip"
)

// Listen opens a TCP port at the bridge's address. It serves every node for as long as one of them stays on.
func (n Node) Listen(port uint16) (listener *net.TCPListener, err error) {
	err = n.onSwitch(func() (err error) {
		listener, err = net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(Gateway().Addr(), port)))
		return err
	})
	return listener, err
}
