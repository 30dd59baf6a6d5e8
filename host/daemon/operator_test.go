package daemon_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/host/operator/logs"
)

func (d *device) bundle() string {
	d.Helper()
	archive, err := gzip.NewReader(strings.NewReader(d.expect("bundle -", 0)))
	d.must(err)
	content, err := io.ReadAll(archive)
	d.must(err)
	return string(content)
}

func (d *device) scrape(address string) string {
	d.Helper()
	response, err := http.Get("http://" + address + "/metrics")
	d.must(err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	d.must(err)
	return string(body)
}

func TestOperatorSeesAllButTheSecrets(t *testing.T) {
	const secret = "hunter2-planted"
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := taken.Addr().String()
	tables := fmt.Sprintf("metrics.listen = %q\n[plugins.files]\npassword = %q\n%s", address, secret, twoFiles)
	d := newDevice(t, nil, tables)
	d.installFixture()
	d.boot()
	d.expect("wait", 0)
	seen := d.expect("status", 0, "no metrics are served")

	d.must(taken.Close())
	d.expect("reload", 0)
	scraped := d.scrape(address)
	for _, want := range []string{
		"keelson_ready 1", `keelson_component_state{component="top",state="ready"} 1`, `keelson_plugin_up{plugin="files"} 1`,
	} {
		if !strings.Contains(scraped, want) {
			t.Errorf("no %s in the metrics:\n%s", want, scraped)
		}
	}

	d.write(logs.File, d.log.String())
	if output := d.expect("logs top", 0, "top: ready"); strings.Contains(output, "base") {
		t.Errorf("another component's lines:\n%s", output)
	}
	d.expect("logs files", 0, "top: ready", "base: ready")
	d.expect("blame", 0, "* base", "* top")
	d.expect("diff", 0, "no object would change")
	seen += d.expect("config show", 0, `plugins.files.keep.top.content = "2"  # /etc/keelson/config.toml:12`,
		"plugins.files.password")
	seen += d.expect("config schema", 0, `"precious"`) + scraped + d.bundle()

	for _, mistake := range []string{"pasword = %q", "password = [%q]", "password = %q oops"} {
		d.configure("[plugins.files]\n" + fmt.Sprintf(mistake, secret))
		seen += d.expect("reload", cli.ExitFailure, "config.toml:5")
	}
	d.configure(tables)
	d.halt()
	withoutHost := d.bundle()
	if !strings.Contains(withoutHost, "top: ready") || !strings.Contains(withoutHost, "plugins.files.keep.top.content") {
		t.Errorf("with no host, the bundle lacks the log or the config:\n%s", withoutHost)
	}
	if all := seen + withoutHost + d.log.String(); strings.Contains(all, secret) {
		t.Errorf("the secret got out:\n%s", all)
	}
}

func TestTheBundleHasOtherProgramsLogsBoundedAndScrubbed(t *testing.T) {
	const secret = "planted-under-a-neutral-key"
	const pod = logs.PodsDir + "/kube-system_store-a_0123456789abcdef0123456789abcdef/store/"
	d := newDevice(t, nil, "[plugins.files]\nlicence = '"+secret+"'\n"+twoFiles+"services = ['motor']")
	d.installFixture()
	d.write("/var/log/motor.log.1", "too old\n"+strings.Repeat("filler\n", logs.MaxTail/4)+"the motor before\n")
	d.write("/var/log/motor.log", "the motor says "+secret+"\n")
	d.write("/var/log/other.log", "not ours\n")
	d.write("/dev/kmsg", "3,1,1,-;the kernel says\n")
	d.write(logs.CrashFile, "the crash says\n")
	for start, text := range []string{"too old\n", "the pod before\n", "the pod says " + secret + "\n"} {
		file := fmt.Sprint(pod, start, ".log")
		d.write(file, text)
		d.must(os.Chtimes(d.path(file), time.Time{}, time.Unix(int64(start+1), 0)))
	}
	d.write(logs.PodsDir+"/default_app_01234567-89ab-cdef-0123-456789abcdef/app/0.log", "not ours\n")
	wantBundle := func(when string) {
		t.Helper()
		bundle := d.bundle()
		for _, want := range []string{
			"the motor before", "the motor says (secret)", "the pod before", "the pod says (secret)", "the kernel says",
			"the crash says", "READY AT",
		} {
			if !strings.Contains(bundle, want) {
				t.Errorf("%s, the bundle lacks %q", when, want)
			}
		}
		for _, unwanted := range []string{secret, "too old", "not ours"} {
			if strings.Contains(bundle, unwanted) {
				t.Errorf("%s, the bundle has %q", when, unwanted)
			}
		}
	}
	d.boot()
	d.awaitGood()
	wantBundle("with a host")
	d.halt()
	d.configure("[plugins.files")
	wantBundle("with no host and a broken config")
}
