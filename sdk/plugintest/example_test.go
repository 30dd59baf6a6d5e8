package plugintest_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

type sensorConfig struct {
	Rate int `toml:"rate" doc:"Samples a second."`
}

func (c sensorConfig) Validate() error {
	var problems sdk.Problems
	if c.Rate < 1 {
		problems.Add("rate", "must be at least 1")
	}
	return problems.Err()
}

func exporter() sdk.Object {
	return sdk.Object{
		"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": sdk.Object{"namespace": "sensor", "name": "exporter"},
	}
}

// sensor is the plugin under test.
func sensor() sdk.Plugin {
	return sdk.Definition[sensorConfig]{
		Name:     "sensor",
		Defaults: sensorConfig{Rate: 10},
		Components: func(_ *sdk.Setup, config sensorConfig) ([]sdk.Component, error) {
			settings := fmt.Appendf(nil, "rate=%d", config.Rate)
			return []sdk.Component{{
				Name:    "sensor",
				Objects: []sdk.Object{exporter()},
				Apply: func(ctx context.Context, host *sdk.Host) error {
					if err := host.WriteFile("/run/sensord.conf", settings, 0o644); err != nil {
						return err
					}
					return host.Services.Ensure(ctx, "sensord", sdk.Fingerprint(settings))
				},
				Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
					return host.CheckFile(ctx, "/run/sensord.conf", settings)
				},
				Guard: func(_ context.Context, _ *sdk.Host, disruption sdk.Disruption) error {
					if disruption.Action == sdk.Drain && disruption.ClusterSize == 1 {
						return errors.New("no other node can take the readings")
					}
					return nil
				},
				Commands: []sdk.Command{{Name: "sensor-rate", Run: func(_ context.Context, _ *sdk.Host, call sdk.Invocation) error {
					_, err := fmt.Fprintln(call.Stdout, config.Rate, "a second")
					return err
				}}},
			}}, nil
		},
	}
}

func Example() {
	test(func(t plugintest.T) {
		device := plugintest.Start(t, sensor(), `rate = 50`)
		for _, write := range device.Converge("sensor") {
			fmt.Println(write)
		}
		fmt.Println(device.ReadFile("/run/sensord.conf"))
	})
	// Output:
	// start sensord
	// apply DaemonSet sensor/exporter
	// write /run/sensord.conf
	// rate=50
}

func ExampleDevice_Check() {
	test(func(t plugintest.T) {
		device := plugintest.Start(t, sensor(), "")
		device.Apply("sensor")
		fmt.Println("waiting for", device.Check("sensor").Message)

		device.Kube.MarkReady(exporter().Ref())
		fmt.Println("ready:", device.Check("sensor").Ready)

		device.WriteFile("/run/sensord.conf", "tampered with")
		fmt.Println(device.Check("sensor").Message)
	})
	// Output:
	// waiting for DaemonSet sensor/exporter to be ready
	// ready: true
	// /run/sensord.conf is out of date
}

// A second Describe is a reload.
func ExampleDevice_Describe() {
	test(func(t plugintest.T) {
		device := plugintest.Start(t, sensor(), "")
		device.Converge("sensor")
		device.Describe(`rate = 1`)
		fmt.Printf("%q\n", device.Converge("sensor"))
	})
	// Output: ["restart sensord" "write /run/sensord.conf"]
}

func ExampleDevice_TryDescribe() {
	test(func(t plugintest.T) {
		_, err := plugintest.New(t, sensor()).TryDescribe(`rate = 0`)
		fmt.Println(err)
	})
	// Output: rate: must be at least 1
}

func ExampleDevice_TryApply() {
	test(func(t plugintest.T) {
		device := plugintest.Start(t, sensor(), "")
		device.Fail("Kube", errors.New("connection refused"))
		fmt.Println(device.TryApply("sensor"))
	})
	// Output: connection refused
}

func ExampleDevice_Guard() {
	test(func(t plugintest.T) {
		device := plugintest.Start(t, sensor(), "")
		fmt.Println(device.Guard("sensor", sdk.Disruption{Action: sdk.Drain, ClusterSize: 1}))
	})
	// Output: no other node can take the readings
}

func ExampleDevice_Run() {
	test(func(t plugintest.T) {
		fmt.Print(plugintest.Start(t, sensor(), "").Run("sensor-rate"))
	})
	// Output: 10 a second
}

// test stands in for "go test", which gives an example no *testing.T.
func test(body func(plugintest.T)) {
	t := &exampleT{}
	defer func() {
		for i := len(t.cleanups) - 1; i >= 0; i-- {
			t.cleanups[i]()
		}
	}()
	body(t)
}

type exampleT struct{ cleanups []func() }

func (*exampleT) Helper()                           {}
func (*exampleT) Context() context.Context          { return context.Background() }
func (*exampleT) Logf(string, ...any)               {}
func (*exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleT) Cleanup(cleanup func())          { t.cleanups = append(t.cleanups, cleanup) }

func (t *exampleT) TempDir() string {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
