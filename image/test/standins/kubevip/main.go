//go:build e2e

// Command kubevip plays kube-vip in the lab, where its image cannot be had.
// It is test code. It runs in the real static pod, reads the same variables and
// kubeconfig, and moves the API's address under the same Lease. It serves no
// LoadBalancer service, and only IPv4.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil {
		log.Print(err) // kube-vip exits with 0 whatever stopped it
	}
}

func run(ctx context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags(os.Getenv("kubernetes_addr"), "/etc/kubernetes/admin.conf")
	if err != nil {
		return err
	}
	conn, err := api.Connect(config)
	if err != nil {
		return err
	}
	address, err := openAddress(os.Getenv("vip_interface"), os.Getenv("address"), os.Getenv("vip_subnet"),
		os.Getenv("vip_allow_interface_not_up") == "true")
	if err != nil {
		return err
	}
	e := &election{conn: conn, self: os.Getenv("vip_nodename"), ref: sdk.Ref{
		APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: os.Getenv("cp_namespace"),
		Name: os.Getenv("vip_leasename"),
	}}
	for variable, into := range map[string]*time.Duration{
		"vip_leaseduration": &e.duration,
		"vip_renewdeadline": &e.deadline, "vip_retryperiod": &e.retry,
	} {
		if *into, err = time.ParseDuration(os.Getenv(variable) + "s"); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
	}
	address.drop()
	if !e.acquire(ctx) {
		return nil
	}
	log.Printf("%s has the address", e.self)
	leading, stop := context.WithCancel(ctx)
	var announcer sync.WaitGroup
	announcer.Go(func() { address.keep(leading) })
	defer announcer.Wait()
	defer stop()
	// client-go tries to release even a Lease that it has lost, before kube-vip hears of the loss.
	return errors.Join(e.keepRenewing(ctx), e.release(context.WithoutCancel(ctx)))
}
