package report

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk/private/fleetreport"
)

// The link is a bad case: IPv6 with its smallest packets, and an acknowledgement for each.
const (
	mtu, headers = 1280, 40 + 32
	// perConnection is what the kernel's counts of data leave out: three packets to open and four to close, the
	// options of the first two, the server's last TLS record, and the look-ups of an IPv4 and an IPv6 address.
	perConnection = 7*headers + 16 + (24 + 2*headers) + 4*110
	// chainSize is that of a commercial CA's three certificates. Let's Encrypt's two have about 2,600 bytes.
	chainSize = 4000
	// ticketSize makes one ticket each way as large as OpenSSL's two, and the one that returns.
	ticketSize = 400
)

func TestADayTakesUnderAMegabyteOnTheWire(t *testing.T) {
	everyOther := func(request int) int { return []int{http.StatusNoContent, http.StatusBadGateway}[request/3%2] }
	certificate, ca := serverCertificate(t, time.Now().Add(-time.Hour), time.Now().Add(time.Hour))
	for name, c := range map[string]struct {
		device func(time.Duration) fleetreport.Report
		server func(int) int
		// resumes means that the server takes a TLS session up again, and so sends no certificates.
		resumes bool
	}{
		"all is well":                 {steadily(healthy()), always(http.StatusNoContent), false},
		"all is well, sessions last":  {steadily(healthy()), always(http.StatusNoContent), true},
		"the device flaps":            {flapping(), always(http.StatusNoContent), false},
		"and its password is refused": {flapping(), always(http.StatusUnauthorized), false},
		"and the server flaps":        {flapping(), everyOther, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := unconnectedRig(t)
			server := httptest.NewUnstartedServer(r)
			server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
			if !c.resumes {
				// As with nginx's defaults, tickets go both ways, and have expired by the next heartbeat.
				server.TLS.WrapSession = func(tls.ConnectionState, *tls.SessionState) ([]byte, error) {
					return make([]byte, ticketSize), nil
				}
			}
			server.StartTLS()
			defer server.Close()
			r.config.URL, r.config.CA = server.URL+"/api/v1/write", ca
			r.config.Username, r.config.Password = "store-1042.server-a", rand.Text()
			r.boot()
			r.answer(c.server)

			var link meter
			endpoint := r.config.endpoint(r.config.URL)
			endpoint.DialContext = link.dial
			r.sender.courier.client, _ = fleetreport.NewClient(endpoint)
			r.run(day, c.device)
			link.open.Wait()

			total, connections := link.bytes.Load(), link.connections.Load()
			t.Logf("%s: %d bytes in %d connections", name, total, connections)
			if total >= 1_000_000 || connections < 68 {
				t.Errorf("a day takes %d bytes in %d connections", total, connections)
			}
		})
	}
}

// meter adds up what the kernel has counted for each connection.
type meter struct {
	bytes, connections atomic.Uint64
	open               sync.WaitGroup
}

func (m *meter) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		_ = raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, mtu-60) })
		return err
	}}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	m.open.Add(1)
	return meteredConn{conn, sync.OnceFunc(func() {
		defer m.open.Done()
		raw, _ := conn.(*net.TCPConn).SyscallConn()
		_ = raw.Control(func(fd uintptr) {
			info, _ := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
			packets := 2 * uint64(info.Data_segs_in+info.Data_segs_out)
			m.bytes.Add(info.Bytes_sent + info.Bytes_received + packets*headers + perConnection)
			m.connections.Add(1)
		})
	})}, nil
}

type meteredConn struct {
	net.Conn
	count func()
}

func (c meteredConn) Close() error {
	c.count()
	return c.Conn.Close()
}

// serverCertificate returns one for loopback that is padded to the size of a chain, and the same as PEM.
func serverCertificate(t *testing.T, from, until time.Time) (tls.Certificate, string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: from, NotAfter: until, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtraExtensions: []pkix.Extension{{Id: []int{2, 999, 1}, Value: make([]byte, chainSize-650)}},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil || len(der) < chainSize {
		t.Fatalf("the certificate has %d bytes: %v", len(der), err)
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, string(text)
}
