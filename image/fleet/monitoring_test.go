package fleet_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/image/fleet/fleettest"
)

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool := exec.CommandContext(t.Context(), fleettest.Program(t, "promtool"), "test", "rules", "alerts_test.yaml")
	promtool.Dir = "testdata"
	if output, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestEachPanelOfTheDashboardShowsTheRightDevices(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	if err := json.Unmarshal([]byte(fleet.Dashboard), &dashboard); err != nil {
		t.Fatal(err)
	}
	server, now := smallFleet(t)
	got := map[string][]string{}
	for _, panel := range dashboard.Panels {
		query := strings.ReplaceAll(panel.Targets[0].Expr, "$site", ".*")
		got[panel.Title] = rows(t, server, url.Values{"query": {query}, "time": {fmt.Sprint(now.Unix())}})
	}
	if diff := cmp.Diff(map[string][]string{
		"Ready": {"map[] 3"}, "Not ready": {"map[] 2"}, "Silent": {"map[] 2"}, "Failed upgrades": {"map[] 1"},
		"What devices wait for": {
			"map[device:a sentence:etcd has failed site:stuck]", "map[device:a sentence:etcd is starting site:starting]",
		},
		"Silent devices":     {"map[device:a site:lately] 3120", "map[device:b site:half] 10800"},
		"Devices by release": {"map[os:1.0] 5", "map[os:2.0] 1"},
		"Releases":           {"map[board:till kubernetes:1.37.2 os:1.0] 5", "map[board:till kubernetes:1.37.2 os:2.0] 1"},
		"Apps":               {"map[app:shop version:4] 5", "map[app:till version:1] 1"},
		"Upgrades that have not been committed": {
			"map[device:a site:fell-back upgrade_phase:FellBack upgrade_reason:no disk upgrade_version:2.0]",
		},
		"Oldest backups": {"map[device:a site:upgraded] 3600"},
	}, got); diff != "" {
		t.Error(diff)
	}
}

// rows leaves out a value that is a report's time, as the dashboard's tables do.
func rows(t *testing.T, server string, form url.Values) (rows []string) {
	response, err := http.PostForm(server+"/api/v1/query", form)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Error string
		Data  struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.Number
			}
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		t.Fatalf("%s: %s %v", form.Get("query"), answer.Error, err)
	}
	for _, sample := range answer.Data.Result {
		row := fmt.Sprint(sample.Metric)
		if value, _ := strconv.Atoi(string(sample.Value[1])); value < 1e9 {
			row += fmt.Sprint(" ", value)
		}
		rows = append(rows, row)
	}
	return slices.Sorted(slices.Values(rows))
}
