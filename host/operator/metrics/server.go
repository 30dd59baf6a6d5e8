package metrics

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler/running"
)

// Server is the feature that serves /metrics at the config's metrics.listen, if that is set.
type Server struct {
	Status func(context.Context) report.Device

	// address is where it listens, and stop ends that.
	address string
	stop    func()
}

// Register has the server follow the config.
func (s *Server) Register(registry *feature.Registry) {
	registry.Plan(func(ctx context.Context, v *running.View) {
		if err := s.moveTo(ctx, v.Config.MetricsListen); err != nil {
			v.Warnings = append(v.Warnings, err.Error())
			v.Incomplete = true // the address may only come later in the boot
		}
	})
	registry.OnClose(s.close)
}

func (s *Server) moveTo(ctx context.Context, address string) error {
	if address == s.address {
		return nil
	}
	if s.close(); address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("no metrics are served; check metrics.listen: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(func() report.Device { return s.Status(ctx) }))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 2}))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it only ends by Close
	s.address, s.stop = address, func() { _, _ = server.Close(), listener.Close() }
	return nil
}

func (s *Server) close() {
	if s.stop != nil {
		s.stop()
	}
	s.address, s.stop = "", nil
}
