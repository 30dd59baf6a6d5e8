package sdk_test

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

// A program hands its definition to serve.Plugin, and the host calls Describe.
func ExampleDefinition() {
	type config struct {
		Module string        `doc:"The kernel module to load."`
		Warmup time.Duration `doc:"How long the card may take to start."`
	}
	plugin := sdk.Definition[config]{
		Name:     "acme",
		Defaults: config{Module: "acme", Warmup: time.Minute},
		Components: func(_ *sdk.Setup, config config) ([]sdk.Component, error) {
			return []sdk.Component{
				{Name: "acme", Before: []string{sdk.Kubelet}, Modules: []string{config.Module}, Stall: config.Warmup},
			}, nil
		},
	}

	components, _ := plugin.Describe(context.Background(), &sdk.Setup{Config: json.RawMessage(`{"warmup": "5m"}`)})
	fmt.Println(components[0].Modules, components[0].Stall)
	// Output: [acme] 5m0s
}

func ExampleProblems() {
	var problems sdk.Problems
	problems.Add("rate", "must be at least %d", 1)
	problems.Add("disks.0.path", "must be absolute")
	fmt.Println(problems.Err())
	// Output:
	// rate: must be at least 1
	// disks.0.path: must be absolute
}

func ExampleAll() {
	status := sdk.All(
		sdk.Ready().WithWarning("the fan is slow"),
		sdk.Waiting("the firmware to load").WithProgress("block 3 of 8"),
	)
	fmt.Println("waiting for", status.Message)
	fmt.Println(status.Token(), status.Warnings)
	// Output:
	// waiting for the firmware to load
	// block 3 of 8 [the fan is slow]
}

// A new fingerprint restarts the service, and the same one leaves it alone.
func ExampleFingerprint() {
	device := memhost.New("")
	for _, config := range []string{"rate=1", "rate=1", "rate=2"} {
		err := device.Host().Services.Ensure(context.Background(), "acme", sdk.Fingerprint([]byte(config)))
		fmt.Println(config, device.Writes(), err)
	}
	// Output:
	// rate=1 [start acme] <nil>
	// rate=1 [] <nil>
	// rate=2 [restart acme] <nil>
}

// The provider of a capability reads what all plugins have contributed, merged.
func ExampleContributed() {
	device := memhost.New("")
	device.Facts.Contribute(
		sdk.EngineSettings{SANs: []string{"api.example.com"}}.Contribution(),
		sdk.EngineSettings{SANs: []string{"192.0.2.100"}}.Contribution(),
	)
	settings, err := sdk.Contributed[sdk.EngineSettings](context.Background(), device.Host(), sdk.EngineFiles)
	fmt.Println(settings.SANs, err)
	// Output: [api.example.com 192.0.2.100] <nil>
}

func ExampleObject() {
	object := sdk.Object{"apiVersion": "apps/v1", "kind": "Deployment"}
	object.Set("agent", "metadata", "name")
	object.Merge(sdk.Object{"metadata": sdk.Object{"namespace": "acme"}, "spec": sdk.Object{"replicas": 2}})
	fmt.Println(object.Ref(), object.Int("spec", "replicas"), object.Int("status", "readyReplicas"))
	// Output: Deployment acme/agent 2 0
}
