package network

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	service = "keelson-network"
	// inEffectFile has [fingerprints]. A file is written before NetworkManager is told, so it cannot say that itself.
	inEffectFile = runDir + "/in-effect.json"

	// Exit codes of nmcli.
	notRunning, noSuchProfile = 8, 10
)

// fingerprints has one for each file that is in effect, by path. It is empty for one that is being changed.
type fingerprints map[string]string

func (l layout) fingerprints() fingerprints {
	all := fingerprints{}
	for _, file := range l.files() {
		all[file.Path] = sdk.Fingerprint(file.Content)
	}
	return all
}

// activate puts the layout into effect. It touches no link whose profile is in effect already, and
// does not wait for any to come up.
func (l layout) activate(ctx context.Context, host *sdk.Host) error {
	was, err := store.ReadJSON[fingerprints](ctx, host, inEffectFile)
	if err != nil {
		return err
	}
	wanted, rival := l.fingerprints(), dhcpcdRuns(host)
	for file := range was {
		if was[file] != wanted[file] || rival { // what the rival has added has to go
			was[file] = ""
		}
	}
	pending := fingerprints{}
	for file := range wanted {
		pending[file] = ""
	}
	maps.Copy(pending, was)
	if err := store.WriteJSON(host, inEffectFile, pending); err != nil {
		return err
	}
	if err := fileset.Write(host, l.files()); err != nil {
		return err
	}
	if err := l.start(ctx, host); err != nil || maps.Equal(was, wanted) {
		return err
	}
	if err := l.load(ctx, host, was); err != nil {
		return err
	}
	return store.WriteJSON(host, inEffectFile, wanted)
}

func (l layout) start(ctx context.Context, host *sdk.Host) error {
	if err := stopDHCPCD(ctx, host); err != nil {
		return err
	}
	if err := host.Services.Ensure(ctx, service, ""); err != nil || l.Mobile == nil {
		return err
	}
	// Under any other init system, NetworkManager starts it.
	if system, err := host.Services.System(ctx); system != "systemd" {
		return err
	}
	return host.Services.Ensure(ctx, "ModemManager", "")
}

func (l layout) load(ctx context.Context, host *sdk.Host, was fingerprints) error {
	if err := awaitManager(ctx, host); err != nil {
		return err
	}
	if err := nmcli(ctx, host, "connection", "reload"); err != nil {
		return err
	}
	if err := l.deleteOtherProfiles(ctx, host); err != nil {
		return err
	}
	if err := nmcli(ctx, host, "general", "reload", "conf"); err != nil {
		return err
	}
	if err := l.loadBridgeRules(ctx, host); err != nil {
		return err
	}
	for _, p := range l.profiles {
		fingerprint, known := was[p.path()]
		if fingerprint != "" {
			continue
		}
		if err := p.verify(ctx, host); err != nil {
			return err
		}
		if known { // NetworkManager brings a new one up by itself
			p.reactivate(ctx, host)
		}
	}
	return nil
}

// awaitManager waits for a NetworkManager that has only just been started.
func awaitManager(ctx context.Context, host *sdk.Host) error {
	for delays := (retry.Backoff{First: 20 * time.Millisecond, Max: time.Second}); ; {
		_, err := host.Programs.Query(ctx, sdk.Program{Name: "nmcli", Args: []string{"connection", "show"}})
		if exitCode(err) != notRunning {
			return err
		}
		const waitingFor = "NetworkManager to answer on D-Bus: see the log of service " + service
		if err := errors.Join(host.Progress.Report(ctx, waitingFor, ""), delays.Wait(ctx)); err != nil {
			return err
		}
	}
}

// deleteOtherProfiles has NetworkManager take down their addresses and interfaces, while it still manages them.
func (l layout) deleteOtherProfiles(ctx context.Context, host *sdk.Host) error {
	entries, err := os.ReadDir(host.Path(profilesDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		id := strings.TrimSuffix(entry.Name(), profileSuffix)
		if slices.ContainsFunc(l.profiles, func(p profile) bool { return p.id == id }) {
			continue
		}
		if err := nmcli(ctx, host, "connection", "delete", "id", id); err != nil && exitCode(err) != noSuchProfile {
			return err
		}
		if err := durable.Remove(host.Path(path.Join(profilesDir, entry.Name()))); err != nil {
			return err
		}
	}
	return nil
}

func (l layout) loadBridgeRules(ctx context.Context, host *sdk.Host) error {
	const afresh = "table inet keelson-network\ndelete table inet keelson-network\n"
	_, err := host.Programs.Run(ctx, sdk.Program{
		Name: "nft", Args: []string{"--file", "-"}, Input: append([]byte(afresh), l.bridgeRules()...),
	})
	if len(l.bridgeRules()) == 0 {
		return nil // a device with no bridge need not have nftables
	}
	return err
}

// verify fails for a profile that NetworkManager has skipped as invalid.
func (p profile) verify(ctx context.Context, host *sdk.Host) error {
	args := []string{"--fields", "connection.id", "connection", "show", "id", p.id}
	_, err := host.Programs.Query(ctx, sdk.Program{Name: "nmcli", Args: args})
	if exitCode(err) == noSuchProfile {
		return fmt.Errorf("NetworkManager refuses %s: see the log of service %s", p.path(), service)
	}
	return err
}

// reactivate changes a link in place where NetworkManager can, so that a bridge keeps its machines.
func (p profile) reactivate(ctx context.Context, host *sdk.Host) {
	if p.iface != "" && nmcli(ctx, host, "device", "reapply", p.iface) == nil {
		return
	}
	if err := nmcli(ctx, host, "--wait", "0", "connection", "up", "id", p.id); err != nil {
		// As without a cable. NetworkManager brings it up once it can.
		host.Log.Info("a link cannot come up yet", "cause", err)
	}
}

func nmcli(ctx context.Context, host *sdk.Host, args ...string) error {
	_, err := host.Programs.Run(ctx, sdk.Program{Name: "nmcli", Args: args})
	return err
}

// exitCode is 0 unless a program has run and failed.
func exitCode(err error) int {
	if exit, failed := errors.AsType[*sdk.ExitError](err); failed {
		return exit.Code
	}
	return 0
}
