package coreaddons

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestLookupWantsTheRightAnswer(t *testing.T) {
	for answer, right := range map[string]bool{"10.96.0.1": true, "192.0.2.1": false} {
		server, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(t, err)
		go answerWith(server, netip.MustParseAddr(answer))
		l := lookup{cluster: memhost.DefaultBoard().Cluster}
		if err := l.resolves(t.Context(), netip.MustParseAddrPort(server.LocalAddr().String()),
			time.Minute); (err == nil) != right {
			t.Errorf("%s gave %v", answer, err)
		}
		must(t, server.Close())
	}
}

func answerWith(server *net.UDPConn, address netip.Addr) {
	for packet := make([]byte, 1500); ; {
		n, from, err := server.ReadFrom(packet)
		var message dnsmessage.Message
		if err != nil || message.Unpack(packet[:n]) != nil {
			return
		}
		message.Response = true
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: message.Questions[0].Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: address.As4()},
		}}
		reply, _ := message.Pack()
		_, _ = server.WriteTo(reply, from)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
