package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/image/fleet/fleettest"
	"keelson.dev/keelson/plugins/report"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/fleetreport"
	"keelson.dev/keelson/sdk/upgrade"
)

// reportingDevice has not been checked yet, and so has sent nothing.
func reportingDevice(t *testing.T, server string) *plugintest.Device {
	device := plugintest.Start(t, report.New(), fmt.Sprintf("url = '%s/api/v1/write'\nsite = 'berlin'", server))
	device.WriteFile(upgrade.ReleaseFile, `{"board": "till", "version": "2.0", "keelson": "v1"}`)
	device.Apply("report")
	return device
}

func heartbeatOf(device string, age time.Duration) fleetreport.Stamped {
	return fleetreport.Stamped{
		Time: time.Now().Add(-age), Report: fleetreport.Report{Site: "berlin", Device: device, Ready: true},
	}
}

func clientOf(t *testing.T, server string) *fleetreport.Client {
	client, err := fleetreport.NewClient(fleetreport.Endpoint{URL: server + "/api/v1/write"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestADeviceWithoutKubernetesShowsInTheFleetsStatus(t *testing.T) {
	t.Parallel()
	server := fleettest.Prometheus(t)
	device := reportingDevice(t, server)
	device.Facts.SetReadiness(sdk.Readiness{Reason: "etcd is waiting for its disk"})
	device.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	published := sdk.Ready().WithReported("acme_fan", "slow").WithReported("app.shop", "4").
		WithReported("backup_time", time.Now().Add(-time.Hour).Format(time.RFC3339))
	for key, value := range published.Outputs {
		device.Facts.SetOutput("acme", key, value)
	}
	device.Check("report")
	if sent := device.Run("report"); !strings.Contains(sent, `sentence="etcd is waiting for its disk",site="berlin"} `) {
		t.Errorf("keelson report prints:\n%s", sent)
	}
	status, err := fleet.Source{URL: server}.Status(t.Context())
	if err != nil || len(status.Sites) != 1 {
		t.Fatalf("got %+v, %v", status, err)
	}
	d := status.Sites[0].Devices[0]
	got := fmt.Sprintln(d.Site, d.Name, d.State, d.Board, d.OS, d.Problem(), d.Apps, d.Facts,
		d.LastSeen.Sub(d.LastBackup).Round(time.Hour))
	if want := "berlin node-1 starting till 2.0 etcd is waiting for its disk map[shop:4] " +
		"map[acme_fan:slow upgrade_phase:Trial upgrade_version:2.0] 1h0m0s\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}

	device.Describe("")
	device.Converge("report")
	if result := device.TryRun("", "report"); !strings.Contains(fmt.Sprint(result.Err), "set plugins.report.url") {
		t.Errorf("without a URL: %+v", result)
	}
}

// The plugin's care about time rests on these.
func TestWhatPrometheusDoesWithSamplesOfOtherTimes(t *testing.T) {
	t.Parallel()
	client := clientOf(t, fleettest.Prometheus(t))
	for _, step := range []struct {
		what    string
		reports []fleetreport.Stamped
		refused bool
	}{
		{"nothing", nil, false},
		{"the present", []fleetreport.Stamped{heartbeatOf("a", 0)}, false},
		{"out of order", []fleetreport.Stamped{heartbeatOf("a", time.Minute)}, true},
		{"too old, beside the present", []fleetreport.Stamped{heartbeatOf("b", 2*time.Hour), heartbeatOf("b", 0)}, true},
		{"in order, as none of that was kept", []fleetreport.Stamped{heartbeatOf("b", 55*time.Minute)}, false},
	} {
		if err := client.Write(t.Context(), step.reports...); errors.Is(err, fleetreport.ErrRefused) != step.refused ||
			(err != nil) != step.refused {
			t.Errorf("%s: %v", step.what, err)
		}
	}
	// Later versions refuse the first of these instead.
	future := client.Write(t.Context(), heartbeatOf("c", -24*time.Hour))
	if another := client.Write(t.Context(), heartbeatOf("d", 0)); future == nil && another == nil {
		t.Error("a sample from the future does no harm")
	}
}

func TestPrometheusGetsAsMuchOfABacklogAsItTakes(t *testing.T) {
	t.Parallel()
	for window, want := range map[string]int{"0s": 2, "1d": 3, "7d": 4} {
		t.Run(window, func(t *testing.T) {
			t.Parallel()
			server := fleettest.PrometheusWith(t, "storage: {tsdb: {out_of_order_time_window: "+window+"}}")
			if err := clientOf(t, server).Write(t.Context(), heartbeatOf("neighbour", 0)); err != nil {
				t.Fatal(err)
			}
			var backlog []fleetreport.Stamped
			for _, age := range []time.Duration{40 * time.Hour, 5 * time.Hour, 50 * time.Minute, 9 * time.Minute, -time.Hour} {
				backlog = append(backlog, heartbeatOf("node-1", age))
			}
			text, _ := json.Marshal(backlog)
			device := reportingDevice(t, server)
			device.WriteFile(sdk.StateDir+"/report/backlog.json", string(text))
			device.Check("report")
			device.Run("report")

			query := fmt.Sprintf(`count_over_time(%s{device="node-1"}[2d] offset 5m)`, fleetreport.MetricHeartbeat)
			response, err := http.PostForm(server+"/api/v1/query", url.Values{"query": {query}})
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = response.Body.Close() }()
			var answer struct {
				Data struct {
					Result []struct{ Value [2]json.Number }
				}
			}
			if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || len(answer.Data.Result) != 1 {
				t.Fatalf("got %+v, %v", answer, err)
			}
			if got, _ := answer.Data.Result[0].Value[1].Int64(); int(got) != want {
				t.Errorf("Prometheus has %d old heartbeats, want %d", got, want)
			}
		})
	}
}
