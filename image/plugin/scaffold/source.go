package scaffold

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// The Makefile makes the clone again from the pin.
const (
	cloneDir = "./.keelson"
	pinFile  = "keelson.pin"
)

// locate returns the folder of Keelson's source, as the module in dir names it.
func locate(ctx context.Context, dir, keelson string) (string, error) {
	if keelson == "" {
		return nearbyCheckout()
	}
	_, err := os.Stat(keelson)
	switch {
	case err == nil:
		return filepath.Abs(keelson)
	case regexp.MustCompile(`^[^/\s-][^/\s]*:.+$`).MatchString(keelson): // scheme://… or host:path
		return cloneDir, clone(ctx, dir, keelson)
	}
	return "", fmt.Errorf("%s is neither a folder nor a git URL", keelson)
}

func clone(ctx context.Context, dir, repository string) error {
	if parsed, err := url.Parse(repository); err == nil && parsed.User != nil && strings.HasPrefix(parsed.Scheme, "http") {
		return fmt.Errorf("the URL goes into %s, so it must contain no credentials: use a git credential helper", pinFile)
	}
	if _, err := output(ctx, dir, "git", "clone", "--quiet", "--", repository, cloneDir); err != nil {
		return err
	}
	commit, err := output(ctx, filepath.Join(dir, cloneDir), "git", "rev-parse", "HEAD")
	if err != nil {
		return err
	}
	pin := filepath.Join(dir, pinFile)
	if err := os.WriteFile(pin, []byte(repository+"\n"+commit), 0o644); err != nil {
		return err
	}
	// The clone must not look older than the pin to make.
	info, err := os.Stat(pin)
	if err != nil {
		return err
	}
	return os.Chtimes(filepath.Join(dir, cloneDir), info.ModTime(), info.ModTime())
}

// nearbyCheckout looks above this program, and then above the working folder.
func nearbyCheckout() (string, error) {
	program, _ := os.Executable()
	working, _ := os.Getwd()
	for _, dir := range []string{program, working} {
		for ; dir != "" && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if isCheckout(dir) {
				return dir, nil
			}
		}
	}
	return "", errors.New("there is no checkout of Keelson here: name one, or a git URL, with --keelson")
}

func isCheckout(dir string) bool {
	goMod, _ := os.ReadFile(filepath.Join(dir, "go.mod"))
	return regexp.MustCompile(`(?m)^module ` + regexp.QuoteMeta(modulePath) + `\s*$`).Match(goMod)
}

func output(ctx context.Context, dir, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &stderr, append(os.Environ(), "GOWORK=off")
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %s (%w)", program, args[0], strings.TrimSpace(stderr.String()), err)
	}
	return string(out), nil
}
