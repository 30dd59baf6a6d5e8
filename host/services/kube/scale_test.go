package kube_test

import (
	"context"
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/host/hosttest/kubetest"
)

// BenchmarkScale takes sets of 25 objects through a first boot, a second, and a
// check at rest. Run it with -benchtime 1x.
func BenchmarkScale(b *testing.B) {
	for _, sets := range []int{20, 200} {
		b.Run(fmt.Sprint(sets), func(b *testing.B) {
			r := rigOn(b, kubetest.Start(b))
			began, cpu := time.Now(), ownCPU()
			lap := func(unit string) {
				b.ReportMetric(float64(time.Since(began).Milliseconds()), unit)
				began = time.Now()
			}
			all := r.manySets(r.client, sets, 25)
			lap("ms/first-apply")
			heap := liveHeap()
			client, rd := r.connect(r.server.Kubeconfig), r.reader()
			for _, set := range all {
				r.must(client.ApplySet(r.ctx(), set))
			}
			lap("ms/second-apply")
			for _, unit := range []string{"ms/first-check", "ms/settled-check"} {
				rd.read(func(ctx context.Context) {
					for _, set := range all {
						status, err := client.CheckSet(ctx, set)
						r.must(err)
						r.wantReady(status)
					}
				})
				lap(unit)
			}
			b.ReportMetric(float64((ownCPU() - cpu).Milliseconds()), "ms/own-cpu")
			b.ReportMetric((liveHeap()-heap)/1024, "KiB/held")
			runtime.KeepAlive(all)
		})
	}
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail for this process
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
