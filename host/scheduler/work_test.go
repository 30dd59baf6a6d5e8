package scheduler_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
)

func TestRepairsThatChangeAnOutputAreNotSlowed(t *testing.T) {
	simulate(t, func(r *rig) {
		const claims = 50
		d, served := r.driver("d"), 0
		d.onApply = func(context.Context) error {
			served++
			d.set(sdk.Ready().WithOutput("done", strconv.Itoa(served)), nil)
			return nil
		}
		r.run(d)
		for range claims {
			d.set(sdk.Drifted("a claim waits"), nil)
			r.pass(time.Second)
		}
		if applies := len(d.appliedAt()); applies != claims+1 {
			r.Errorf("%d Applies for the boot and %d claims", applies, claims)
		}
	})
}
