package backup

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// serveS3 runs rclone's S3 server on loopback, and returns its folder and the table that reaches it.
func serveS3(t *testing.T) (dir, config string) {
	needProgram(t, "rclone", "conda-forge")
	dir, keys := t.TempDir(), t.TempDir()
	certificate, key, err := bootstrap.Issue(&x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().AddDate(1, 0, 0),
	}, nil)
	must(t, errors.Join(err, os.Mkdir(dir+"/bucket", 0o700),
		os.WriteFile(keys+"/crt", certificate, 0o600), os.WriteFile(keys+"/key", key, 0o600)))
	server := exec.CommandContext(t.Context(), "rclone", "serve", "s3", dir, "--addr=127.0.0.1:0", "--config=/dev/null",
		"--auth-key=test-key,test-secret", "--cert="+keys+"/crt", "--key="+keys+"/key")
	log, err := server.StderrPipe()
	must(t, errors.Join(err, server.Start()))
	t.Cleanup(func() { _ = server.Wait() }) // it is killed
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if address := regexp.MustCompile(`https://127\.0\.0\.1:\d+`).FindString(lines.Text()); address != "" {
			return dir, fmt.Sprintf("repository = 's3:%s/bucket/site'\n%ss3.ca = %q\ns3.access_key_id = 'test-key'\n",
				address, password, certificate)
		}
	}
	t.Fatal("rclone has ended: it must be version 1.65 or later")
	return "", ""
}

func TestS3(t *testing.T) {
	t.Parallel()
	dir, config := serveS3(t)
	must(t, os.CopyFS(dir+"/bucket/site", os.DirFS("testdata/repository")))
	b := newBox(t, config)
	wantText(t, b.refusal("now"), "plugins.backup.s3.secret_access_key is not set")
	config += "silence = '0s'\ns3.secret_access_key = 'test-secret'"
	b.Describe(strings.Replace(config, "/site", "/new-site", 1))
	b.setBlank(true)
	b.recover()
	b.Describe(config)
	b.WriteFile(volume+"/data", "a plain word")

	b.Facts.SetOutput("network", "metered", "true")
	b.Converge(sdk.Backup)
	b.setUptime(3600)
	b.Converge(sdk.Backup)
	wantText(t, b.Check(sdk.Backup).Warnings, "a backup is due, but the link is metered")
	wantText(t, b.refusal("now"), "add --metered")
	b.wantNumbers()
	b.Run("backup", "now", "--metered")
	must(t, filepath.WalkDir(dir, func(file string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(file); strings.Contains(string(content), "a plain word") {
			t.Errorf("%s is not encrypted", file)
		}
		return err
	}))

	b.replace()
	b.Converge(recovery.Search)
	wantText(t, b.Check(recovery.Restore).Message, "the link is metered")
	b.Facts.SetOutput("network", "metered", "false")
	wantText(t, b.recover(), "the cluster's state")
	wantText(t, b.ReadFile(volume+"/data"), "a plain word")

	b.Programs.Handle("sh", func(ctx context.Context, _ sdk.Program) ([]byte, error) {
		b.Facts.SetOutput("network", "metered", "true")
		<-ctx.Done()
		return nil, ctx.Err()
	})
	wantText(t, b.refusal("now"), "the backup failed: the link is metered")
}

func TestADiskIsMountedOnlyWhileResticRuns(t *testing.T) {
	t.Parallel()
	skipUnless(t, os.Geteuid() == 0, "this test needs root, for a loop device: run `sudo make test`")
	label, image := rand.Text()[:16], filepath.Join(t.TempDir(), "disk")
	b := newBox(t, "repository = 'disk:"+label+"'\n"+password)
	b.setBlank(true)
	wantText(t, b.TryApply(recovery.Search), "can't find LABEL=")

	must(t, exec.Command("mkfs.ext4", "-q", "-L", label, image, "16M").Run())
	device, err := exec.Command("losetup", "--find", "--show", image).Output()
	must(t, err)
	t.Cleanup(func() { must(t, exec.Command("losetup", "--detach", strings.TrimSpace(string(device))).Run()) })
	b.recover()
	b.WriteFile(volume+"/data", "data")
	wantText(t, b.Run("backup", "now"), "Backup 1 is in disk:"+label)
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(mounts), b.Root) {
		t.Error("the disk is still mounted")
	}
	must(t, os.RemoveAll(b.Path(volume)))
	b.Run("backup", "restore", volume)
	wantText(t, b.ReadFile(volume+"/data"), "data")
}
