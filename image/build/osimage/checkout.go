package osimage

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// FindCheckout returns the Keelson source folder that this program was built
// in, or else the one that the working directory is in.
func FindCheckout() (string, error) {
	self, selfErr := os.Executable()
	cwd, cwdErr := os.Getwd()
	if err := errors.Join(selfErr, cwdErr); err != nil {
		return "", err
	}
	for _, start := range []string{filepath.Dir(self), cwd} {
		for dir := start; dir != "/"; dir = filepath.Dir(dir) {
			goMod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
			if err == nil && strings.HasPrefix(string(goMod), "module keelson.dev/keelson\n") {
				return dir, nil
			}
		}
	}
	return "", errors.New("cannot find Keelson's source; run this inside the checkout, or name it with --checkout")
}
