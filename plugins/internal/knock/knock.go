// Package knock gets a control plane or a witness through the firewalls of its peers before they know its address,
// as when it joins, or when DHCP has given it a new one.
//
// A knock is one UDP datagram with a code that takes the cluster's keys to work out. The receiver's kernel compares
// it, so it needs no listener, no API and no quorum. Each address has its own code, so a stranger who has inherited
// a peer's address learns nothing of use. A knock only opens ports: what listens there still asks for a certificate.
package knock

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"net/netip"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	// Port is where knocks go. A founder's listener shares it, and ignores them.
	Port = 6442
	// CodeFile has the code of this node's own address. The engine writes it, and the firewall reads it.
	CodeFile = sdk.RunDir + "/knock"

	// Component is the engine's component that writes CodeFile and knocks at its peers.
	Component = "cluster-peers"
	// OutputPeers has the addresses of the other etcd members, separated by spaces.
	OutputPeers = "peers"
	// OutputRevision changes with the content of CodeFile.
	OutputRevision = "revision"
)

// Code is the content of a knock.
type Code [16]byte

// Key works out codes. The zero Key is that of a node without the cluster's keys, and sends nothing.
type Key struct{ secret []byte }

// KeyOf returns the key that all holders of these authorities share.
func KeyOf(keys bootstrap.Authorities) Key {
	// Not the text, whose line ends an editor may have changed.
	if block, _ := pem.Decode([]byte(keys[bootstrap.EtcdCA+".key"])); block != nil {
		return Key{block.Bytes}
	}
	return Key{}
}

// CodeFor returns the code that the node at an address accepts. It is false for the zero Key.
func (k Key) CodeFor(address netip.Addr) (Code, bool) {
	mac := hmac.New(sha256.New, k.secret)
	mac.Write(append([]byte("keelson knock "), address.Unmap().AsSlice()...))
	return Code(mac.Sum(nil)), len(k.secret) > 0
}

// Knock has no answer and no error. The connection that follows it shows whether it has worked.
func (k Key) Knock(ctx context.Context, address netip.Addr) {
	code, known := k.CodeFor(address)
	if !known || address.IsLoopback() {
		return
	}
	if conn, err := new(net.Dialer).DialContext(ctx, "udp", netip.AddrPortFrom(address, Port).String()); err == nil {
		_, _ = conn.Write(code[:])
		_ = conn.Close()
	}
}

// OwnCode reads [CodeFile]. It returns nil on a node that has none.
func OwnCode(ctx context.Context, host *sdk.Host) (*Code, error) {
	content, err := host.ReadFile(ctx, CodeFile)
	if len(content) == len(Code{}) {
		return (*Code)(content), nil
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return nil, err
}
