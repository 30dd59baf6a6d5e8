package report

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk/private/durable"
)

func TestTheLogIsSentOnceAndWithinItsLimit(t *testing.T) {
	var lines []string
	status, pushes := http.StatusNoContent, 0
	logs := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var push struct {
			Streams []struct{ Values [][2]string }
		}
		body, err := gzip.NewReader(request.Body)
		if pushes++; err != nil || json.NewDecoder(body).Decode(&push) != nil {
			t.Errorf("the push is not gzipped JSON: %v", err)
		} else if status == http.StatusNoContent {
			for _, value := range push.Streams[0].Values {
				lines = append(lines, value[1])
			}
		}
		w.WriteHeader(status)
	}))
	defer logs.Close()
	r := newRig(t)
	r.config.LogURL = logs.URL + "/push"
	r.boot()
	// The script stands in for "keelson logs --scrub", and fails with other arguments.
	program := filepath.Join(r.root, hostProgram)
	if err := durable.WriteFile(program, []byte("#!/bin/sh\nexec cat \"$0.$1$2\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	logFor := func(length time.Duration, text string) {
		if err := os.WriteFile(program+".logs--scrub", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		r.run(length, steadily(healthy()))
	}

	const first, second = "t1 one\nt2 two\n  | more\n", "t3 three\n  | more\n"
	logFor(time.Hour, first)
	status = http.StatusBadGateway
	logFor(22*time.Minute, first+second)
	if _, problem := r.sender.observe(healthy()); !strings.Contains(fmt.Sprint(problem), "log does not arrive") {
		t.Errorf("the problem is %v", problem)
	}
	status, pushes = http.StatusNoContent, 0
	logFor(time.Hour, first+second)
	logFor(time.Hour, "t9 rotated\n")
	if want := []string{"t1 one", "t2 two", "| more", "t3 three", "| more", "t9 rotated"}; !slices.Equal(lines, want) ||
		pushes != 2 {
		t.Fatalf("got %q, the last in %d pushes", lines, pushes)
	}

	lines = nil
	for hour := range 24 {
		logFor(time.Hour, strings.Repeat(strings.Repeat("x", 99)+"\n", 2000)+fmt.Sprintln("hour", hour))
	}
	size := len(strings.Join(lines, ""))
	if size > logPerDay+2*maxLogBatch || size < logPerDay/2 || !strings.Contains(lines[0], "earlier lines are only in") {
		t.Errorf("a flood has sent %d bytes, beginning with %q", size, lines[0])
	}
}
