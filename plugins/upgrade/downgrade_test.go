package upgrade

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func TestNoRequestInstallsAnOlderRelease(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	n.start(n.offer("1.0-rc1"))
	n.await(upgrade.Refused, "release 1.0-rc1 is older than the running 1.0")
	n.start(n.offer("aurora"))
	n.await(upgrade.Refused, "may be older than the running 1.0")

	old := n.offer("0.9")
	request := fmt.Sprintf(`{"version": "0.9", "url": %q, "allowDowngrade": true, "force": true}`, old.URL)
	call := sdk.Invocation{Args: []string{"--call", "start"}, Stdin: strings.NewReader(request), Stdout: io.Discard}
	n.must(n.invoke(t.Context(), "", call))
	n.await(upgrade.Refused, "release 0.9 is older")
	if _, err := n.keelson(old.URL, "--force", "--retry"); !strings.Contains(fmt.Sprint(err), "--allow-downgrade") {
		t.Errorf("with force, got %v", err)
	}
	if strings.Trim(n.ReadFile(slotsDir+"b"), "\x00") != "" {
		t.Fatal("the slot was written")
	}

	_, err := n.keelson(old.URL, "--allow-downgrade")
	n.must(err)
	n.reboot()
	n.await(upgrade.Committed, "")
	n.start(n.offer("0.8"))
	n.await(upgrade.Refused, "older than the running 0.9")
}

func TestASignedDowngradeReplacesOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	file := n.pack(release("0.9"), func(r *artifact.Recipe) { r.DowngradeFrom = []string{"1.0"} })
	back := n.serve("0.9", content(file))
	n.upgradeTo(back)
	n.upgradeTo(n.offer("0.10"))
	n.start(back)
	n.await(upgrade.Refused, "release 0.9 is older than the running 0.10")
}

func TestAReleaseThatFellBackMakesNoOtherADowngrade(t *testing.T) {
	t.Parallel()
	n := newNode(t, "trial = '1s'").boot()
	n.start(n.offer("3.0"))
	n.Facts.SetReadiness(notReady)
	n.reboot()
	n.reboot()
	n.await(upgrade.FellBack, notReady.Reason)
	n.Facts.SetReadiness(sdk.Readiness{Ready: true})
	n.upgradeTo(n.offer("2.0"))
}
