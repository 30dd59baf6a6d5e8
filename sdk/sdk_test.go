package sdk_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"keelson.dev/keelson/sdk"
)

func TestAllNamesDriftFirstAndKeepsEveryToken(t *testing.T) {
	got := sdk.All(
		sdk.Ready().WithOutput("a", "1").WithRecheck(time.Minute),
		sdk.Waiting("a pod").WithProgress("1/3").WithWarning("a peer is off"),
		sdk.Drifted("a file is gone").WithRecheck(time.Second),
	)
	want := sdk.Status{
		Message: "a file is gone", Drifted: true, Progress: "1/3; a file is gone",
		Warnings: []string{"a peer is off"}, Outputs: map[string]string{"a": "1"}, RecheckIn: time.Second,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if !sdk.All().Ready {
		t.Error("nothing to wait for is not ready")
	}
}

func TestMergeSharesNothingWithItsSources(t *testing.T) {
	base := sdk.Object{"keep": 1, "drop": 2, "spec": map[string]any{"a": "x"}}
	overlay := sdk.Object{"drop": nil, "spec": sdk.Object{"list": []sdk.Object{{"name": "n"}}}}
	merged := base.Clone()
	merged.Merge(overlay)
	merged.Objects("spec", "list")[0].Set(true, "deep", "flag")
	want := sdk.Object{"keep": 1, "spec": map[string]any{
		"a": "x", "list": []any{map[string]any{"name": "n", "deep": map[string]any{"flag": true}}},
	}}
	if diff := cmp.Diff(want, merged); diff != "" {
		t.Error(diff)
	}
	if base.Get("spec", "list") != nil || overlay.Objects("spec", "list")[0].Bool("deep", "flag") {
		t.Errorf("the sources changed: %v, %v", base, overlay)
	}
}

func TestPermanentKeepsTextAndCause(t *testing.T) {
	err := sdk.Permanent(sdk.ErrNotFound)
	isBoth := errors.Is(err, sdk.ErrPermanent) && errors.Is(err, sdk.ErrNotFound)
	if err.Error() != "not found" || !isBoth || sdk.Permanent(nil) != nil {
		t.Errorf("got %v", err)
	}
}
