package timesync

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"net"
	"net/netip"
	"sync"
	"time"
)

// answerWithin is ample on a site's own network, and is what a node that is off costs a Check.
const answerWithin = 500 * time.Millisecond

// reading is what a node's chronyd said when it was asked for the time.
type reading struct {
	address netip.Addr
	// ahead is its lead over this node's system clock.
	ahead   time.Duration
	stratum int
	// local means that it serves its own clock, and follows nobody.
	local bool
}

// clockReader asks nodes for the time, and leaves out those that do not answer.
type clockReader interface {
	read(ctx context.Context, nodes []netip.Addr) []reading
}

// ntpClient compares clocks before chronyd is told of them, since chronyd would act on what it measures.
type ntpClient struct{ port uint16 }

// ntpPacket is the header of RFC 5905. Its timestamps are seconds since 1900, with 32 bits after the point.
type ntpPacket struct {
	LeapVersionMode, Stratum, Poll, Precision uint8
	RootDelay, RootDispersion                 uint32
	ReferenceID                               [4]byte
	Reference, Origin, Receive, Transmit      uint64
}

func (c ntpClient) read(ctx context.Context, nodes []netip.Addr) (readings []reading) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	answers := make([]reading, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() { answers[i] = c.ask(ctx, node) })
	}
	asking.Wait()
	for _, answer := range answers {
		if answer.address.IsValid() {
			readings = append(readings, answer)
		}
	}
	return readings
}

// ask returns the zero reading if the node gives no answer.
func (c ntpClient) ask(ctx context.Context, node netip.Addr) reading {
	const version4Client, modeBits, serverMode = 4<<3 | 3, 7, 4
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(node, c.port)))
	if err != nil {
		return reading{}
	}
	defer func() { _ = socket.Close() }()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

	var nonce [8]byte
	_, _ = rand.Read(nonce[:]) // it never fails
	question := ntpPacket{LeapVersionMode: version4Client, Transmit: binary.BigEndian.Uint64(nonce[:])}
	sent := time.Now()
	answer, err := exchange(socket, question)
	if err != nil || answer.LeapVersionMode&modeBits != serverMode || answer.Origin != question.Transmit {
		return reading{}
	}
	stratum := int(answer.Stratum)
	if stratum == 0 { // which is how a packet says 16
		stratum = unsynchronised
	}
	return reading{
		address: node, ahead: ntpSince(answer.Transmit, sent.Add(time.Since(sent)/2)),
		stratum: stratum, local: answer.ReferenceID == [4]byte{127, 127, 1, 1},
	}
}

func exchange(socket net.Conn, question ntpPacket) (answer ntpPacket, err error) {
	if err := binary.Write(socket, binary.BigEndian, question); err != nil {
		return answer, err
	}
	datagram := make([]byte, binary.Size(answer))
	size, err := socket.Read(datagram)
	if err == nil {
		_, err = binary.Decode(datagram[:size], binary.BigEndian, &answer)
	}
	return answer, err
}

// ntpSince returns how far a timestamp is after t. Timestamps wrap in 2036, so it takes the nearer era.
func ntpSince(timestamp uint64, t time.Time) time.Duration {
	const unixEpoch = 2_208_988_800
	own := uint64(t.Unix()+unixEpoch)<<32 | uint64(t.Nanosecond())<<32/uint64(time.Second)
	return time.Duration(float64(int64(timestamp-own)) / (1 << 32) * float64(time.Second))
}
