package manifests_test

import (
	"testing"

	"keelson.dev/keelson/sdk/private/wellknown"
)

func TestTheVersionThatRunsIsReported(t *testing.T) {
	d := newTill(t, "")
	d.install("2.0", shopFiles("two", ""))
	d.wantText(d.Check("app-versions").Outputs["report.app.shop"], "2.0")
	d.report(wellknown.Rollout{Failure: "it crashed"})
	d.wantText(d.Check("app-versions").Outputs["report.app.shop"], "1.0")
}

func TestAVersionIsReportedAsOnProbationUntilItHasStayedReady(t *testing.T) {
	d := newTill(t, "")
	d.install("2.0", shopFiles("two", ""))
	d.wantText(d.Check("app-versions").Outputs["report.apps_on_probation"], "shop")
	d.settle()
	d.wantText(d.Check("app-versions").Outputs["report.apps_on_probation"], "")
}
