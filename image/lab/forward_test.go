package lab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

func TestParsePorts(t *testing.T) {
	for arg, want := range map[string]Ports{"6443": {6443, 6443}, "8080:30080": {8080, 30080}, ":80": {0, 80}} {
		if got, err := ParsePorts(arg); err != nil || got != want {
			t.Errorf("%s is %v, with %v", arg, got, err)
		}
	}
	for _, arg := range []string{"", "0", "80:", "65536", "-1", "http", "80/udp", "0.0.0.0:80", "1:2:3"} {
		if got, err := ParsePorts(arg); err == nil {
			t.Errorf("%q passed for %v", arg, got)
		}
	}
}

func listen(t *testing.T) *net.TCPListener {
	t.Helper()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// ask sends a request, ends its side of the connection, and reads the answer.
func ask(address, request string) (string, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	if _, err := io.WriteString(conn, request); err != nil {
		return "", err
	}
	if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func TestForwardingOutlastsANodeThatIsOff(t *testing.T) {
	node := listen(t)
	go func() {
		if conn, err := node.Accept(); err == nil {
			request, _ := io.ReadAll(conn)
			_, _ = fmt.Fprintf(conn, "you said %s", request)
			_ = conn.Close()
		}
	}()
	off := make(chan struct{}, 1)
	off <- struct{}{}
	printed, out := io.Pipe()
	lines := bufio.NewScanner(printed)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error)
	go func() {
		ended <- forward(ctx, []Ports{{Node: 30080}}, forwarder{name: "n1", out: out, problems: out,
			dial: func(context.Context, uint16) (*net.TCPConn, error) {
				select {
				case <-off:
					return nil, errors.New("n1 is not running")
				default:
					return net.DialTCP("tcp4", nil, node.Addr().(*net.TCPAddr))
				}
			}})
	}()
	lines.Scan()
	address := strings.Fields(lines.Text())[1]
	if !strings.HasPrefix(address, "127.0.0.1:") {
		t.Fatalf("it listens beyond the loopback: %s", lines.Text())
	}
	problem := make(chan string)
	go func() { lines.Scan(); problem <- lines.Text() }()
	if answer, err := ask(address, "hello"); err == nil {
		t.Errorf("a node that is off answered %q", answer)
	}
	if said := <-problem; said != "cannot reach port 30080 of n1: n1 is not running" {
		t.Errorf("it said %q", said)
	}
	if answer, err := ask(address, "hello"); err != nil || answer != "you said hello" {
		t.Errorf("got %q, with %v", answer, err)
	}
	cancel()
	if err := <-ended; err != nil {
		t.Error(err)
	}
}

func TestForwardRefusesBeforeItPrints(t *testing.T) {
	var out strings.Builder
	err := Lab{t.TempDir()}.Forward(t.Context(), "n1", []Ports{{Node: 80}}, &out, &out)
	if err == nil || !strings.Contains(err.Error(), "no node named n1") {
		t.Errorf("for an unknown node: %v", err)
	}
	taken := listen(t).Addr().(*net.TCPAddr).AddrPort().Port()
	err = forward(t.Context(), []Ports{{Node: 80}, {Local: taken, Node: 81}}, forwarder{out: &out})
	if err == nil || !strings.Contains(err.Error(), "or :81 for any that is free") || out.Len() > 0 {
		t.Errorf("for a port in use: %v, after %q", err, out.String())
	}
}
