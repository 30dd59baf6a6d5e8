package kubeadm

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// A pod's successor starts only once it has ended, and both of these would wait
// for clients whose watches never end. The board's own flags and patches come later, and win.
const (
	// etcd hands over its lead first, and has synced every write that it has confirmed.
	etcdStopsPromptly      = `{"spec": {"terminationGracePeriodSeconds": 5}}`
	apiServerStopsPromptly = `[{"op": "add", "path": "/spec/containers/0/command/1", ` +
		`"value": "--shutdown-watch-termination-grace-period=2s"}]`
)

// stage is a folder in memory for kubeadm to write to. It is laid out like a
// device's root, so that the same code reads both.
type stage struct {
	*sdk.Host
	driver  *driver
	release release
	at      nodeInfo
}

// newStage is for the image's own kubeadm, whose files replace the last trace of the image before.
func (d *driver) newStage(host *sdk.Host, at nodeInfo) (stage, error) {
	if err := d.pinKubelet(host); err != nil {
		return stage{}, err
	}
	return d.stageIn(host.Path(stageDir), d.release, at)
}

func (d *driver) stageIn(parent string, r release, at nodeInfo) (stage, error) {
	if err := errors.Join(os.RemoveAll(parent), os.MkdirAll(parent, 0o700)); err != nil {
		return stage{}, err
	}
	// A name of its own keeps out a kubeadm that a killed predecessor left running.
	root, err := os.MkdirTemp(parent, "")
	if err != nil {
		return stage{}, err
	}
	s := stage{Host: &sdk.Host{Root: root}, driver: d, release: r, at: at}
	err = errors.Join(os.Mkdir(s.Path("patches"), 0o700), os.Mkdir(s.Path("out"), 0o700))
	err = errors.Join(err,
		s.WriteFile("patches/etcd0000+strategic.yaml", []byte(etcdStopsPromptly), 0o600),
		s.WriteFile("patches/kube-apiserver0000+json.yaml", []byte(apiServerStopsPromptly), 0o600))
	for i, patch := range d.config.Patches {
		name := fmt.Sprintf("patches/%s%04d+%s.yaml", patch.Target, i+1, cmp.Or(patch.Type, "strategic"))
		err = errors.Join(err, s.WriteFile(name, []byte(patch.Patch), 0o600))
	}
	return s, err
}

func (s stage) discard() {
	_ = os.RemoveAll(filepath.Dir(s.Root)) // the next stage tries again
}

// phase runs one phase of "kubeadm init".
func (s stage) phase(ctx context.Context, certificatesDir string, args ...string) error {
	documents := s.driver.documents(s.release.version, s.at)
	documents[0].Set(s.Path("patches"), "patches", "directory")
	documents[1].Set(certificatesDir, "certificatesDir")
	config, err := manifest.Marshal(documents...)
	if err != nil {
		return err
	}
	if err := s.WriteFile("kubeadm.yaml", config, 0o600); err != nil {
		return err
	}
	command := s.release.command(ctx, append([]string{"init", "phase", "--config=" + s.Path("kubeadm.yaml")}, args...)...)
	command.Env = append(command.Env, "KUBEADM_INIT_DRYRUN_DIR="+s.Path("out"))
	_, _, err = run(command)
	return err
}

// issue makes every certificate and kubeconfig, under the authorities that
// are on the stage already, or else new ones.
func (s stage) issue(ctx context.Context) error {
	missing := s.missingAuthorities()
	if err := s.phase(ctx, s.Path(pkiDir), "certs", "all"); err != nil {
		return err
	}
	for _, a := range missing {
		if err := s.backdate(a); err != nil {
			return err
		}
	}
	if err := s.phase(ctx, s.Path(pkiDir), "kubeconfig", "all", "--kubeconfig-dir="+s.Path(kubernetesDir)); err != nil {
		return err
	}
	issuer, err := clusterCA().load(s.Path(pkiDir))
	if err := errors.Join(err, s.trustAll()); err != nil {
		return err
	}
	return errors.Join(issueKubeletServer(s.Host, s.at, &issuer), s.deriveHostKubeconfig())
}

// render makes the static pods and the kubelet's files, by name.
func (s stage) render(ctx context.Context, certificatesDir string) (map[string]string, error) {
	phases, names := [][]string{{"kubelet-start"}}, []string{kubeletConfigFile, kubeletFlagsFile}
	if !s.driver.isWorker() {
		phases = append(phases, []string{"etcd", "local"}, []string{"control-plane", "all"})
		names = append(names, "etcd.yaml", "kube-apiserver.yaml", "kube-controller-manager.yaml", "kube-scheduler.yaml")
	}
	for _, phase := range phases {
		if err := s.phase(ctx, certificatesDir, append(phase, "--dry-run")...); err != nil {
			return nil, err
		}
	}
	files := map[string]string{}
	for _, name := range names {
		content, err := os.ReadFile(s.Path("out/" + name))
		if err != nil {
			return nil, fmt.Errorf("kubeadm %s did not write %s: %w", s.release.version, name, err)
		}
		files[name] = string(content)
	}
	return files, nil
}

// trustAll gives kubeadm's kubeconfigs every CA of a bundle, of which it takes only the first.
func (s stage) trustAll() error {
	bundle, encoded := []byte(storedCA(s.Host)), base64.StdEncoding.EncodeToString
	for _, c := range credentials() {
		if !c.isKubeconfig() || c.file == hostKubeconfig {
			continue
		}
		data, err := os.ReadFile(s.Path(c.file))
		if err != nil {
			return err
		}
		config, err := bootstrap.ParseKubeconfig(data)
		if err != nil {
			return fmt.Errorf("read the %s that kubeadm made: %w", c.file, err)
		}
		text := strings.Replace(string(data), encoded(config.Authority), encoded(bundle), 1)
		if err := os.WriteFile(s.Path(c.file), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// deriveHostKubeconfig points the super-admin's credentials at this node's own server.
func (s stage) deriveHostKubeconfig() error {
	data, err := os.ReadFile(s.Path(kubernetesDir + "/super-admin.conf"))
	if err != nil {
		return err
	}
	admin, err := bootstrap.ParseKubeconfig(data)
	if err != nil {
		return fmt.Errorf("read the super-admin.conf that kubeadm made: %w", err)
	}
	admin.Server = fmt.Sprint("https://127.0.0.1:", apiPort)
	data, err = bootstrap.MarshalKubeconfig(admin.Cluster(), admin.User())
	if err != nil {
		return err
	}
	return s.WriteFile(hostKubeconfig, data, 0o600)
}
