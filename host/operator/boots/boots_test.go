package boots_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/services/state"
)

func TestNextBootKnowsHowTheLastEnded(t *testing.T) {
	ctx, bucket := t.Context(), state.Open(t.TempDir()).Host()
	begin := func(id string) *boots.Log {
		log, err := boots.Begin(ctx, bucket, id, "v1")
		if err != nil {
			t.Fatal(err)
		}
		return log
	}
	first := begin("a")
	err := errors.Join(first.Rebooting(ctx, "upgrade"), first.Stopping(ctx), begin("b").Stopping(ctx),
		begin("c").Stopping(ctx))
	if err != nil {
		t.Fatal(err)
	}
	begin("c") // the host restarts, and then the power goes
	var got []string
	for _, boot := range begin("d").All() {
		got = append(got, boot.ID+": "+boot.Ended)
	}
	want := []string{"a: rebooted: upgrade", "b: shut down by the init system", "c: power cut or crash", "d: "}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
