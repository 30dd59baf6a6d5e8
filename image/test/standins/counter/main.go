//go:build e2e

// Command counter plays an application that must never run twice. It keeps a number on a disk that all nodes share,
// raises it ten times a second, and acknowledges each value in a journal there, as "VALUE COPY NODE". It takes no lock
// and does not stop for SIGTERM, so only Kubernetes keeps two copies apart.
package main

import (
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

func main() {
	signal.Ignore(syscall.SIGTERM)
	log.Fatal(count(rand.Text()[:8], os.Getenv("NODE")))
}

func count(instance, node string) error {
	journal, err := os.OpenFile("/data/journal", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	stored, _ := os.ReadFile("/data/value") // the first copy finds none
	value, _ := strconv.Atoi(string(stored))
	for staged := "/data/value." + instance; ; time.Sleep(100 * time.Millisecond) {
		value++
		if err := os.WriteFile(staged, []byte(strconv.Itoa(value)), 0o644); err != nil {
			return err
		}
		if err := os.Rename(staged, "/data/value"); err != nil {
			return err
		}
		if _, err := fmt.Fprintln(journal, value, instance, node); err != nil {
			return err
		}
	}
}
