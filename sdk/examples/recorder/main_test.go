package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

func TestRunsTheBoardsImage(t *testing.T) {
	device := plugintest.Start(t, plugin(), `replace_images = {"keelson.dev/lab/probe" = "example.com/recorder:2"}`)
	if writes := device.Converge("recorder"); !slices.Contains(writes, "apply DaemonSet recorder/recorder") {
		t.Errorf("it wrote %q", writes)
	}
	if images := device.Component("recorder").Images; !slices.Equal(images, []string{"example.com/recorder:2"}) {
		t.Errorf("it needs %q", images)
	}
}

func TestARecordingBlocksAReboot(t *testing.T) {
	device := plugintest.Start(t, plugin(), "")
	reboot := sdk.Disruption{Action: sdk.Reboot, ClusterSize: 1}
	device.Run("recording", "start", "night shift")
	if shown := device.Run("recording", "show"); shown != "night shift\n" {
		t.Errorf("it shows %q", shown)
	}
	if refusal := device.Guard("recorder", reboot); refusal == nil || !strings.Contains(refusal.Error(), "night shift") {
		t.Errorf("during a recording the guard says %v", refusal)
	}
	if refusal := device.Guard("recorder", sdk.Disruption{Action: sdk.Drain, AllowStop: true}); refusal != nil {
		t.Errorf("told that it may stop, the guard says %v", refusal)
	}
	device.Run("recording", "stop")
	if refusal := device.Guard("recorder", reboot); refusal != nil {
		t.Errorf("after the recording the guard says %v", refusal)
	}
	device.Fail("State", errors.New("the disk is gone"))
	if device.Guard("recorder", reboot) == nil {
		t.Error("the guard agreed without knowing")
	}
}

func TestBadUsageChangesNothing(t *testing.T) {
	device := plugintest.Start(t, plugin(), "")
	if result := device.TryRun("", "recording", "start"); result.Err == nil || len(device.Writes()) > 0 {
		t.Errorf("got %+v", result)
	}
}
