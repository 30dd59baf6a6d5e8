package k3s

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/memory"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/k3srelease"
)

// renewWithin is inside the 90 days in which k3s renews a certificate as it starts.
const renewWithin = 60 * 24 * time.Hour

// service is k3s as the init system runs it.
type service struct {
	*driver
	// renewed keeps a certificate that k3s will not renew from restarting it for ever.
	renewed atomic.Pointer[time.Time]
}

func (d *driver) serviceComponent() sdk.Component {
	s := &service{driver: d}
	return sdk.Component{
		Name:     serviceName,
		Provides: []string{sdk.Kubelet},
		Needs:    []string{sdk.Runtime, sdk.EngineFiles, programName, coreaddons.ResolverName},
		Images:   []string{d.images.pause()},
		Services: []string{serviceName},
		Requires: d.requires(),
		Apply:    s.apply,
		Check:    planWith(s.plan).Check,
		Stop:     stop,
	}
}

func (d *driver) requires() sdk.Requirements {
	requires := sdk.Requirements{
		Programs:       []string{"mount", "umount"},
		KernelOptions:  append(engine.KubeletKernelOptions(), "CONFIG_NF_CONNTRACK", "CONFIG_NF_NAT"),
		Writable:       []string{"/etc/rancher", dataDir, kubeletDir, cniConfigDir, cniBinDir},
		Disabled:       []string{serviceName},
		ServiceConfigs: map[string]string{serviceName: serviceFile},
	}
	if d.config.Download.Version == "" {
		requires.Programs = append(requires.Programs, k3srelease.Program)
	}
	return requires
}

// launch is all that k3s is started with. The last file stands for the rest.
type launch struct {
	program
	files     []fileset.File
	kubelet   sdk.Object
	overrides overrides
}

func (s *service) launch(ctx context.Context, host *sdk.Host, r joinState) (l launch, err error) {
	c, err := s.choose(ctx, host, r)
	if err != nil {
		return l, err
	}
	if unpacked, _ := host.ReadFile(ctx, unpackedFile); c.path == "" || string(unpacked) != c.version {
		return l, fmt.Errorf(`the binary is not in place yet: see "keelson why %s"`, programName)
	}
	l.program = c.program
	if l.overrides, err = readOverrides(ctx, host); err != nil {
		return l, sdk.Permanent(err)
	}
	// Peers only decide where k3s would join, which is worth no restart.
	alone := r
	alone.Peers = nil
	decisive, _, aloneErr := s.configFiles(ctx, host, alone)
	if l.files, l.kubelet, err = s.configFiles(ctx, host, r); err != nil || aloneErr != nil {
		return l, cmp.Or(err, aloneErr)
	}
	parts, mode := [][]byte{[]byte(l.version)}, "agent"
	for _, file := range append(l.overrides.files, decisive...) {
		parts = append(parts, []byte(file.Path), file.Content)
	}
	if r.isServer() {
		mode = "server"
	}
	l.files = append(l.files, fileset.File{
		Path: serviceFile, Content: fmt.Appendf(nil, "MODE=%s\n# For the config %.16s.\n", mode, sdk.Fingerprint(parts...)),
	})
	return l, nil
}

func (l launch) summary() []byte { return l.files[len(l.files)-1].Content }

func (s *service) plan(ctx context.Context, host *sdk.Host, r joinState) (plan.Step, error) {
	l, err := s.launch(ctx, host, r)
	if err != nil {
		return plan.Report(sdk.Drifted("%v", err)), nil //nolint:nilerr // Apply returns it
	}
	if status, err := fileset.Check(ctx, host, l.files); !status.Ready {
		return plan.Report(status), err
	}
	if isRemoved(ctx, host) {
		return plan.Report(sdk.Drifted("etcd has removed this member, which has yet to join again")), nil
	}
	if s.isDue(host) {
		return plan.Report(sdk.Drifted("its certificates are near their end, and k3s renews them only as it starts")), nil
	}
	health := engine.KubeletHealth(ctx, l.kubelet)
	if !health.Ready {
		// k3s starts its kubelet last, so this is the wait for all the rest.
		health.Message = "k3s to start its kubelet" + s.firstNeeds(host, r) +
			"; if it does not, the log of service k3s says why"
		if move := planAddress(ctx, host, r); move.Do != nil {
			return move, nil
		}
	}
	return plan.Report(sdk.All(health, s.warnOfUnknown(ctx, host, l.program, l.overrides.keys))), nil
}

func (s *service) firstNeeds(host *sdk.Host, r joinState) string {
	switch {
	case !r.isServer():
		return ", which takes a server at " + s.board.Cluster.Endpoint + tokenNote(host, r)
	case len(r.Peers) > 0:
		return fmt.Sprintf(", which takes a quorum of etcd: its other members are at %s", r.Peers)
	}
	return ""
}

func (s *service) isDue(host *sdk.Host) bool {
	if last := s.renewed.Load(); last != nil && time.Since(*last) < 24*time.Hour {
		return false
	}
	for _, file := range []string{kubeletCert, tlsDir + "/client-kube-apiserver.crt"} {
		content, _ := os.ReadFile(host.Path(file)) // k3s makes what is missing
		if certificate, err := bootstrap.ParseCertificate(string(content)); err == nil &&
			time.Until(certificate.NotAfter) < renewWithin {
			return true
		}
	}
	return false
}

// apply leaves a k3s alone that runs with the right config, and one that the new config would break.
func (s *service) apply(ctx context.Context, host *sdk.Host) error {
	r, err := readJoinState(ctx, host)
	if err == nil && (r.isBlank() || r.Leaving) {
		err = errors.New("the node is in no cluster")
	}
	if err = errors.Join(err, disk().RequireNoChange(host), memory.KeepReserving(ctx, host)); err != nil {
		return err
	}
	l, err := s.launch(ctx, host, r)
	if err != nil {
		return err
	}
	status, err := host.Services.Status(ctx, serviceName)
	if err != nil {
		return fmt.Errorf("ask about service %s: %w", serviceName, err)
	}
	started, _ := os.ReadFile(host.Path(serviceFile))
	if status.Running && bytes.Equal(started, l.summary()) && !s.isDue(host) && !isRemoved(ctx, host) {
		if move := planAddress(ctx, host, r); move.Do != nil {
			err = move.Do()
		}
		return errors.Join(err, fileset.Write(host, l.files))
	}
	return s.restart(ctx, host, l.version)
}

func (s *service) restart(ctx context.Context, host *sdk.Host, version string) error {
	if err := stop(ctx, host); err != nil {
		return err
	}
	r, err := s.prepareData(ctx, host, version)
	if err != nil {
		return err
	}
	l, err := s.launch(ctx, host, r)
	if err != nil {
		return err
	}
	if err := errors.Join(requireFreePorts(host, r), fileset.Write(host, l.files)); err != nil {
		return err
	}
	s.renewed.Store(new(time.Now()))
	return host.Services.Ensure(ctx, serviceName, sdk.Fingerprint(l.summary()))
}

// prepareData does what is safe only while k3s is stopped, and returns the join state as it then is.
func (s *service) prepareData(ctx context.Context, host *sdk.Host, version string) (joinState, error) {
	r, err := readJoinState(ctx, host)
	if err != nil {
		return r, err
	}
	if err := errors.Join(
		removeEmptied(host), keepAgentCertificate(ctx, host, r), dropUnfinishedConversion(host, r),
		s.prepareRejoin(ctx, host, r), s.catchUpWithToken(ctx, host, r),
	); err != nil {
		return r, err
	}
	from, _ := addon.ParseVersion(r.Settings.Version) // none before the first start
	if to, _ := addon.ParseVersion(version); from.Minor != to.Minor && hasData(host) {
		if _, err := s.snapshots.Take(ctx, host, "before-upgrade"); err != nil {
			return r, err
		}
	}
	if err := s.update(ctx, host, func(r *joinState) { r.Settings.Version = version }); err != nil {
		return r, err
	}
	return readJoinState(ctx, host)
}

// removeEmptied clears away the files that a power cut has emptied. k3s would
// fail on them for ever, but makes again or fetches again those that are missing.
func removeEmptied(host *sdk.Host) error {
	for _, pattern := range []string{
		tlsDir + "/*", tlsDir + "/*/*", credDir + "/*", agentDir + "/*",
		agentDir + "/etc/*", serverDir + "/token", etcdDir + "/name",
	} {
		files, _ := filepath.Glob(host.Path(pattern)) // the patterns are valid
		for _, file := range files {
			if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
				host.Log.Info("removing an empty file", "file", file)
				if err := durable.Remove(file); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
