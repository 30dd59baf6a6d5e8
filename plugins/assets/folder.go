package assets

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/plugins/internal/election"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/assetdir"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// The files of the secrets that the engine reads itself.
const (
	caCertificate     = "ca.crt"
	caKey             = "ca.key"
	adminKubeconfig   = "kubeconfig"
	kubeletKubeconfig = "kubeconfig-kubelet"
)

const (
	defaultSandbox = "registry.k8s.io/pause:3.10.1"
	maxSecretSize  = settings.MiB
)

// folder is the assets, read and checked.
type folder struct {
	dir string
	// secrets has the files of tls and auth together, by their paths there.
	secrets   map[string][]byte
	admin     bootstrap.Kubeconfig
	bootstrap []sdk.Object
	manifests []sdk.Object
	images    assetdir.Images

	// api is the temporary API server, and port where it and its successor listen.
	api  program
	port uint16
	// parts has the API server first.
	parts []part
}

// part is a program that runs first in a temporary pod, and then self-hosted.
type part struct {
	name              string
	temporary, hosted program
}

func readFolder(setup *sdk.Setup) (*folder, error) {
	f := &folder{secrets: map[string][]byte{}}
	for _, dir := range []string{assetdir.DeviceDir, assetdir.ImageDir} {
		setup.Watch(dir)
		if _, err := os.Stat(setup.Path(dir)); f.dir == "" && !errors.Is(err, fs.ErrNotExist) {
			f.dir = dir
		}
	}
	if f.dir == "" {
		return nil, fmt.Errorf(`there are no assets in %s or %s: run "keelson-image assets render --config BOARD", `+
			`and copy the folder that it writes to %[2]s`,
			assetdir.ImageDir, assetdir.DeviceDir)
	}
	var bootstrapErr, manifestsErr error
	f.bootstrap, bootstrapErr = manifest.ReadDir(setup, f.path(assetdir.Bootstrap))
	f.manifests, manifestsErr = manifest.ReadDir(setup, f.path(assetdir.Manifests))
	err := errors.Join(bootstrapErr, manifestsErr,
		f.readSecrets(setup, assetdir.TLS), f.readSecrets(setup, assetdir.Auth), f.readImages(setup))
	if err == nil {
		err = errors.Join(f.checkCredentials(), f.checkBootstrap(), f.checkEtcdDir(), f.findParts())
	}
	if err == nil {
		err = f.checkSubnets(setup.Board.Cluster)
	}
	return f, err
}

func (f *folder) path(parts ...string) string { return path.Join(f.dir, path.Join(parts...)) }

func (f *folder) readSecrets(setup *sdk.Setup, sub string) error {
	files := os.DirFS(setup.Path(f.path(sub)))
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return textfile.Named(f.path(sub, name), err)
		case name != "." && textfile.Leftover(entry.Name()):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
			setup.Watch(f.path(sub, name))
		case f.secrets[name] != nil:
			return fmt.Errorf("%s: %s has a file of this name too, and pods see both in one folder: rename one",
				f.path(sub, name), assetdir.TLS)
		default:
			f.secrets[name], err = textfile.Read(files, name, f.path(sub, name), maxSecretSize)
		}
		return err
	})
}

func (f *folder) readImages(setup *sdk.Setup) error {
	f.images = assetdir.Images{Sandbox: defaultSandbox}
	name := f.path(assetdir.ImagesFile)
	data, err := textfile.Read(os.DirFS(setup.Path(f.dir)), assetdir.ImagesFile, name, tomlfile.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	file, err := tomlfile.Parse(name, data)
	if err == nil {
		data, err = json.Marshal(file.Table)
	}
	if err != nil {
		return err
	}
	images, mistakes := settings.Decode(data, f.images)
	for _, mistake := range mistakes {
		err = errors.Join(err, errors.New(file.Explain(mistake.Path, mistake.Message)))
	}
	f.images, f.images.Sandbox = images, cmp.Or(images.Sandbox, defaultSandbox)
	return err
}

func (f *folder) authorities() bootstrap.Authorities {
	return bootstrap.Authorities{caCertificate: string(f.secrets[caCertificate]), caKey: string(f.secrets[caKey])}
}

func (f *folder) checkCredentials() (err error) {
	if _, err := bootstrap.ParseCertificate(string(f.secrets[caCertificate])); err != nil {
		return fmt.Errorf("%s must be the cluster's CA, but %w", f.path(assetdir.TLS, caCertificate), err)
	}
	f.admin, err = bootstrap.ParseKubeconfig(f.secrets[adminKubeconfig])
	if err == nil && (len(f.admin.Certificate) == 0 || len(f.admin.Key) == 0) {
		err = errors.New("its first user has no client-certificate-data and client-key-data")
	}
	if err != nil {
		return fmt.Errorf("%s must be an administrator's kubeconfig, but %w", f.path(assetdir.Auth, adminKubeconfig), err)
	}
	if f.secrets[caKey] != nil {
		_, err = f.authorities().Load(bootstrap.ClusterCA)
	} else if _, err = bootstrap.ParseKubeconfig(f.secrets[kubeletKubeconfig]); err != nil {
		err = fmt.Errorf("without %s/%s the kubelet needs %s/%s, but %w",
			assetdir.TLS, caKey, assetdir.Auth, kubeletKubeconfig, err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.dir, err)
	}
	return nil
}

func (f *folder) checkBootstrap() (err error) {
	for _, pod := range f.bootstrap {
		ref := pod.Ref()
		if ref.Kind != "Pod" || strings.Contains(ref.Name, "/") {
			err = errors.Join(err, fmt.Errorf("%s contains %s, but is for static pods alone: move it to %s",
				f.path(assetdir.Bootstrap), ref, assetdir.Manifests))
		}
		for _, container := range manifest.Containers(pod) {
			for _, name := range (program{pod, container}).secrets() {
				if f.secrets[name] == nil {
					err = errors.Join(err, fmt.Errorf("%s: %s reads %s, which is in neither %s nor %s",
						f.path(assetdir.Bootstrap), ref, name, assetdir.TLS, assetdir.Auth))
				}
			}
		}
	}
	return err
}

func (f *folder) findParts() error {
	for _, name := range []string{assetdir.APIServer, assetdir.ControllerManager, assetdir.Scheduler} {
		temporary, found := find(f.bootstrap, name)
		if !found {
			return fmt.Errorf("%s has no pod that runs %s", f.path(assetdir.Bootstrap), name)
		}
		hosted, found := find(f.manifests, name)
		if !found {
			return fmt.Errorf("%s has no workload that runs %s, so nothing could take over from the temporary one",
				f.path(assetdir.Manifests), name)
		}
		f.parts = append(f.parts, part{name, temporary, hosted})
	}
	f.api = f.parts[0].temporary
	port := func(p program) string { return cmp.Or(p.flag("secure-port"), fmt.Sprint(controlplane.APIPort)) }
	number, err := strconv.ParseUint(port(f.api), 10, 16)
	if hosted := port(f.parts[0].hosted); err != nil || hosted != port(f.api) {
		return fmt.Errorf("%s: the API servers' --secure-port is %s and %s, but must be one number",
			f.dir, port(f.api), hosted)
	}
	f.port = uint16(number)
	if len(f.etcdServers()) == 0 {
		return fmt.Errorf("%s: %s needs --etcd-servers, with URLs such as https://127.0.0.1:2379",
			f.path(assetdir.Bootstrap), f.api.owner.Ref())
	}
	return nil
}

// checkSubnets has the assets agree with [cluster], which every other plugin goes by.
func (f *folder) checkSubnets(cluster sdk.ClusterConfig) (err error) {
	check := func(p program, flag, key string, want sdk.Subnets) error {
		given := p.flag(flag)
		lacks := func(subnet netip.Prefix) bool { return !slices.Contains(strings.Split(given, ","), subnet.String()) }
		if given == "" || strings.Contains(given, "$") || !slices.ContainsFunc(want, lacks) {
			return nil
		}
		return fmt.Errorf("%s: %s has --%s=%s, but cluster.%s is %s: make them agree",
			f.dir, p.owner.Ref(), flag, given, key, want)
	}
	for _, p := range f.parts {
		for _, form := range []program{p.temporary, p.hosted} {
			err = errors.Join(err,
				check(form, "service-cluster-ip-range", "service_subnet", cluster.ServiceSubnets()),
				check(form, "cluster-cidr", "pod_subnet", cluster.PodSubnets()))
		}
	}
	return err
}

func (f *folder) leases() election.Leases {
	var names election.Leases
	for _, p := range f.parts[1:] {
		// A config file may rename the lease, or turn elections off.
		if p.hosted.flag("leader-elect") != "false" &&
			p.hosted.flag("config")+p.hosted.flag("leader-elect-resource-name") == "" {
			names = append(names, p.name)
		}
	}
	return names
}
