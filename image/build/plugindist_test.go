package build

import (
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/osimage"
)

const (
	distUnit   = "/usr/lib/systemd/system/recorder.service"
	distScript = "/etc/init.d/recorder"
	distDaemon = "/usr/bin/recorderd"
	// pluginImage is the one that the example plugin names.
	pluginImage = "keelson.dev/lab/probe:1"
)

// siteWithDist has a vendor's folder, as the scaffold's make fills it.
func (r rig) siteWithDist(t *testing.T, build string) site {
	t.Helper()
	const program = "dist" + catalog.PluginDir + "/recorder"
	s := r.newSite(t, "[plugins.recorder]\n[build]\nplugins.recorder = '"+program+"'\n"+build, map[string]string{
		"dist" + distUnit: "unit", "dist" + distScript: "script", "dist" + distDaemon: "daemon",
		"dist/release.key":                            "secret",
		"dist" + dropInDir + "/50-recorder.toml":      "[plugins.recorder]\n",
		"dist" + catalog.PluginDir + "/other":         "#!/bin/sh\n",
		"dist" + osimage.ArchiveDir + "/recorder.tar": imageArchive(t, pluginImage, "recorder"),
	})
	must(t, os.Link(r.checkout+"/bin/recorder", s.dir+"/"+program))
	return s
}

func (r rig) carriesAPluginsDist(t *testing.T) {
	for init, service := range map[string]string{"systemd": distUnit, "openrc": distScript} {
		s := r.siteWithDist(t, "init = '"+init+"'\nfiles.'"+distDaemon+"' = 'own'")
		s.write(t, "own", "the board's")
		files := s.built(t)
		if files[service] == "" || files[distUnit] != "" && files[distScript] != "" {
			t.Errorf("%s got the unit %q and the script %q", init, files[distUnit], files[distScript])
		}
		index := files[layoutPath+"/index.json"]
		if files[distDaemon] != "the board's" || !strings.Contains(index, pluginImage) {
			t.Errorf("the daemon is %q, and the images are %s", files[distDaemon], index)
		}
		if files["/release.key"] != "" {
			t.Error("a file from beside the device's folders is in the image")
		}
		wantFolder(t, files, catalog.PluginDir, "failover", "kubeadm", "local-storage", "manifests", "node", "recorder")
		wantFolder(t, files, osimage.ArchiveDir, "board")
		wantFolder(t, files, dropInDir, "00-small.toml")
		s.write(t, "dist"+service, "changed")
		s.wantRefused(t, "plugins.recorder")
	}
}

func (r rig) refusesABadDist(t *testing.T) {
	s := r.siteWithDist(t, "")
	s.write(t, "dist/usr/lib/systemd/system/keelson.service", "another")
	s.wantRefused(t, "build.plugins.recorder: /usr/lib/systemd/system/keelson.service is also a file of Keelson")

	s = r.siteWithDist(t, "")
	program, err := os.ReadFile(r.checkout + "/bin/recorder")
	must(t, err)
	const machineField = 18
	program[machineField] = map[string]byte{"amd64": 62, "arm64": 183}[otherArch()]
	must(t, os.WriteFile(s.dir+"/dist/usr/bin/foreign", program, 0o755))
	s.wantRefused(t, "foreign is built for "+otherArch())
}

func TestAnInstalledPluginBringsNoSystemAlong(t *testing.T) {
	s := site{dir: t.TempDir()}
	s.write(t, "sysroot/usr/lib/os-release", "")
	const acme = catalog.PluginDir + "/acme"
	for _, program := range []string{acme, s.dir + "/sysroot" + acme, s.dir + "/acme", s.dir + acme + "-arm64"} {
		if dist, found := distOf("acme", program); found {
			t.Errorf("%s brings %q along", program, dist)
		}
	}
}
