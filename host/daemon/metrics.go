package daemon

import (
	"context"

	"keelson.dev/keelson/host/operator/metrics"
	"keelson.dev/keelson/host/operator/report"
)

// metricsServer is where metrics are served, if anywhere.
type metricsServer struct {
	address string
	stop    func()
}

// serveMetrics moves the server to an address, or with "" ends it.
func (l *loop) serveMetrics(ctx context.Context, address string) error {
	if address == l.metrics.address {
		return nil
	}
	if l.metrics.stop != nil {
		l.metrics.stop()
	}
	if l.metrics = (metricsServer{}); address == "" {
		return nil
	}
	stop, err := metrics.Listen(address, func() report.Device {
		device, _ := l.status(ctx)
		return device
	})
	if err == nil {
		l.metrics = metricsServer{address: address, stop: stop}
	}
	return err
}
