package scaffold

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const modulePath = "keelson.dev/keelson"

// writeModule replaces Keelson by a folder, so that its name is never looked
// up, and pins what the SDK needs to the versions that Keelson has.
func writeModule(ctx context.Context, dir, name, keelson string) error {
	source, err := locate(ctx, dir, keelson)
	if err != nil {
		return err
	}
	checkout := source
	if !filepath.IsAbs(source) {
		checkout = filepath.Join(dir, source)
	}
	if !isCheckout(checkout) {
		return fmt.Errorf("%s is not Keelson's source: it has no go.mod for %s", keelson, modulePath)
	}
	goVersion, err := output(ctx, checkout, "go", "list", "-m", "-f", "{{.GoVersion}}")
	if err != nil {
		return err
	}
	needed, err := output(ctx, checkout, "go", "list", "-deps",
		"-f", "{{with .Module}}{{if not .Main}}\t{{.Path}} {{.Version}} // indirect{{end}}{{end}}", "./sdk/...")
	if err != nil {
		return err
	}
	requirements := strings.Join(slices.Compact(slices.Sorted(strings.Lines(needed))), "")
	goMod := fmt.Sprintf("module example.com/%s\n\ngo %s\nrequire %s v0.0.0\n\nrequire (\n%s)\n\nreplace %[3]s => %[5]q\n",
		name, goVersion, modulePath, requirements, source)
	sums, err := os.ReadFile(filepath.Join(checkout, "go.sum"))
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod), 0o644),
		os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o644),
	)
}
