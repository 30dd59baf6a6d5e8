package fence

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"
)

// Main is the service keelson-fence. SIGTERM stops it in order.
func Main() error {
	stop, release := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer release()
	socket, err := net.ListenUDP("udp", &net.UDPAddr{Port: Port})
	if err != nil {
		return fmt.Errorf("listen for the site's other nodes: %w", err)
	}
	defer func() { _ = socket.Close() }()
	// Both help on a node that is short of memory, and neither is needed for safety.
	_ = unix.Mlockall(unix.MCL_CURRENT | unix.MCL_FUTURE | unix.MCL_ONFAULT)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0)
	log := hclog.New(&hclog.LoggerOptions{Output: inBackground(os.Stderr)})
	return (&daemon{root: "/", network: socket, hardware: kernel{}, log: log}).run(stop)
}

// queue drops lines rather than wait for a log that is on a slow disk.
type queue chan []byte

func inBackground(log io.Writer) queue {
	lines := make(queue, 64)
	go func() {
		for line := range lines {
			_, _ = log.Write(line) // there is nowhere to report it
		}
	}()
	return lines
}

func (q queue) Write(line []byte) (int, error) {
	select {
	case q <- bytes.Clone(line):
	default:
	}
	return len(line), nil
}
