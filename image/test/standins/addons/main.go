//go:build e2e

// Command addons, installed as "standin", plays, in the lab, the programs of the add-ons whose images
// cannot be had there. It is test code. Packed under each real image's name, it
// runs in the real manifests' pods, with their rights and against their CRDs,
// and takes its part from the name that it is called by.
//
// It reports what the real programs report, in their order, and stores no data
// and runs no machine.
package main

import (
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

func main() {
	stopped := make(chan os.Signal, 1)
	signal.Notify(stopped, syscall.SIGTERM)
	go func() {
		<-stopped
		os.Exit(0)
	}()
	if err := play(filepath.Base(os.Args[0]), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func play(program string, args []string) error {
	switch line := strings.Join(args, " "); {
	case program == "longhorn-manager":
		return playLonghorn(args)
	case program == "sh" && strings.Contains(line, longhornBackend):
		awaitLonghorn()
		return nil
	case program == "virt-operator":
		go serveTLS(":8443", healthy())
		return operate(reconcileKubeVirt)
	case os.Getenv("OPERATOR_VERSION") != "":
		go serve(":8444", healthy())
		return operate(reconcileCDI)
	case program == "standin" && len(args) == 2 && args[0] == "api":
		serveTLS(":8443", aggregatedAPI(args[1]))
	case program == "standin" && len(args) == 4 && args[0] == "registry":
		return playRegistry(args[1], args[2], args[3])
	}
	return playNetwork(program, args)
}

// period paces the operators, which poll.
const period = time.Second

// operate reconciles for ever. An error is logged when it is new.
func operate(reconcile func(*client)) error {
	c, err := inCluster()
	if err != nil {
		return err
	}
	for last := ""; ; time.Sleep(period) {
		c.err = nil
		if reconcile(c); c.err != nil && c.err.Error() != last {
			last = c.err.Error()
			log.Print(last)
		}
	}
}

func idle() error {
	for {
		time.Sleep(time.Hour)
	}
}
