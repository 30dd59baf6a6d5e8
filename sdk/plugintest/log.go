package plugintest

import (
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
)

// testLog keeps a plugin's log, and shows it for as long as the test runs.
type testLog struct {
	mu   sync.Mutex
	t    T
	text strings.Builder
}

func newTestLog(t T) *testLog {
	log := &testLog{t: t}
	t.Cleanup(func() {
		log.mu.Lock()
		defer log.mu.Unlock()
		log.t = nil
	})
	return log
}

func (l *testLog) logger() hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Output: l, Level: hclog.Trace, DisableTime: true})
}

func (l *testLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.t != nil {
		l.t.Logf("%s", line)
	}
	return l.text.Write(line)
}

func (l *testLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
