// Package metrics serves the status to Prometheus. It exports names, states
// and numbers, and none of the sentences.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"keelson.dev/keelson/host/operator/report"
)

type collector func() report.Device

// Describe declares nothing, which leaves the metrics to Collect alone.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (status collector) Collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("keelson_"+name, help, nil, labels), kind, value)
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	device := status()
	emit(gauge, "info", "The running release.", 1, prometheus.Labels{"release": device.Release})
	emit(gauge, "ready", "Whether every required component is ready.", oneIf(device.Ready), nil)
	emit(gauge, "warnings", "The number of warnings in the status.", float64(len(device.AllWarnings())), nil)
	for _, c := range device.Components {
		labels := prometheus.Labels{"component": c.Name}
		inState := prometheus.Labels{"component": c.Name, "state": string(c.State)}
		emit(gauge, "component_state", "The state that a component is in.", 1, inState)
		emit(gauge, "component_failures", "Failed attempts since the component was last ready.", float64(c.Failures), labels)
		if c.ReadyAt > 0 {
			emit(gauge, "component_first_ready_seconds", "From the host's start until the component first was ready.",
				c.ReadyAt, labels)
		}
	}
	for _, p := range device.Plugins {
		labels := prometheus.Labels{"plugin": p.Name}
		emit(gauge, "plugin_up", "Whether the plugin runs, or is asleep until its next call.", oneIf(p.Running), labels)
		emit(gauge, "plugin_memory_bytes", "The memory of the plugin's process.", float64(p.Memory), labels)
		emit(counter, "plugin_restarts_total", "Restarts of the plugin's process.", float64(p.Restarts), labels)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
