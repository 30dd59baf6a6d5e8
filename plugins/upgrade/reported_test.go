package upgrade

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/upgrade"
)

func TestTheOutcomeIsReported(t *testing.T) {
	host := memhost.New(t.TempDir()).Host()
	_, err := new(state).change(t.Context(), host, func(s *state) error {
		s.Request.Version = "2.0"
		s.fail("etcd has failed")
		return nil
	})
	status, checkErr := checkWork(t.Context(), host)
	want := fmt.Sprintf("map[report.upgrade_phase:%s report.upgrade_reason:etcd has failed report.upgrade_version:2.0]",
		upgrade.FellBack)
	if err != nil || checkErr != nil || !status.Ready || fmt.Sprint(status.Outputs) != want {
		t.Errorf("got %+v, %v, %v", status, err, checkErr)
	}
}
