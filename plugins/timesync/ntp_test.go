package timesync

import (
	"encoding/binary"
	"net"
	"net/netip"
	"testing"
	"time"
)

func TestTimestampsAreReadAcrossTheirWrap(t *testing.T) {
	wrap := time.Date(2036, time.February, 7, 6, 28, 16, 0, time.UTC)
	for _, c := range []struct {
		timestamp uint64
		at        time.Time
		want      time.Duration
	}{
		{2_208_988_800 << 32, time.Unix(3600, 0), -time.Hour},
		{10<<32 | 1<<31, wrap.Add(-time.Minute), 70500 * time.Millisecond},
		{(1<<32 - 10) << 32, wrap.Add(time.Minute), -70 * time.Second},
	} {
		if got := ntpSince(c.timestamp, c.at); got != c.want {
			t.Errorf("%x at %s: got %s, want %s", c.timestamp, c.at, got, c.want)
		}
	}
}

func TestOnlyAnAnswerToTheQuestionIsAReading(t *testing.T) {
	const server = 4<<3 | 4
	for name, c := range map[string]struct {
		spoil func(answer []byte) []byte
		want  bool
	}{
		"whole":      {func(a []byte) []byte { return a }, true},
		"short":      {func(a []byte) []byte { return a[:40] }, false},
		"to another": {func(a []byte) []byte { a[24]++; return a }, false},
		"a question": {func(a []byte) []byte { a[0]--; return a }, false},
	} {
		socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback().AsSlice()})
		must(t, err)
		go func() {
			question := make([]byte, 48)
			_, from, _ := socket.ReadFrom(question)
			answer, _ := binary.Append(nil, binary.BigEndian, ntpPacket{
				LeapVersionMode: server, Origin: binary.BigEndian.Uint64(question[40:]), Transmit: 2_208_988_800 << 32,
			})
			_, _ = socket.WriteTo(c.spoil(answer), from)
		}()
		client := ntpClient{port: netip.MustParseAddrPort(socket.LocalAddr().String()).Port()}
		if got := client.ask(t.Context(), loopback()); got.address.IsValid() != c.want {
			t.Errorf("%s: got %+v", name, got)
		} else if c.want && (got.stratum != unsynchronised || time.Now().Add(got.ahead).UTC().Add(day).Year() != 1970) {
			t.Errorf("%s: got %+v", name, got)
		}
		must(t, socket.Close())
	}
}
