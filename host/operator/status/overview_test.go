package status_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/realhost"
	"keelson.dev/keelson/host/operator/logs"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/serve"
)

const pluginName = "careless"

type carelessConfig struct {
	Password string `toml:"password" secret:"true"`
}

// TestMain is also the plugin, when the host starts the test binary under that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == pluginName {
		serve.Plugin(sdk.Definition[carelessConfig]{Name: pluginName, Components: describeCareless})
	}
	os.Exit(m.Run())
}

// privateKey is longer than a sentence may be.
func privateKey() string {
	return "-----BEGIN PRIVATE KEY-----\n" + strings.Repeat(" planted\n", 200) + "-----END PRIVATE KEY-----"
}

// describeCareless repeats its secrets, as the error of another program may.
func describeCareless(_ *sdk.Setup, c carelessConfig) ([]sdk.Component, error) {
	check := func(context.Context, *sdk.Host) (sdk.Status, error) {
		return sdk.Ready().WithReported("acme_reason", "refused "+c.Password), nil
	}
	printOverview := func(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
		text, err := host.Facts.Output(ctx, wellknown.Device, wellknown.OutputOverview)
		if err == nil {
			_, err = io.WriteString(call.Stdout, text)
		}
		return err
	}
	return []sdk.Component{
		{Name: "reader", Check: check, Commands: []sdk.Command{{Name: "overview", Run: printOverview}}},
		{Name: "broken", Check: check, Invalid: fmt.Sprint("refused ", c.Password, " and ", privateKey())},
	}, nil
}

func TestNoKnownSecretIsInWhatLeavesTheDevice(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	device := realhost.New(t)
	device.Install(pluginName, self)
	device.Boot("[plugins.careless]\npassword = 'planted-1'\n")
	device.Wait("reader")
	device.WriteFile(logs.File, "t1 refused planted-1 and "+privateKey()+"\n")
	for command, wants := range map[string][]string{
		"overview":     {`"acme_reason":"refused (secret)"`, "refused (secret) and -----BEGIN"},
		"logs --scrub": {"t1 refused (secret) and -----BEGIN"},
	} {
		output, _ := device.Keelson(strings.Fields(command)...)
		for _, want := range wants {
			if !strings.Contains(output, want) || strings.Contains(output, "planted") {
				t.Errorf("%s prints %.300q, want %q", command, output, want)
			}
		}
	}
}
