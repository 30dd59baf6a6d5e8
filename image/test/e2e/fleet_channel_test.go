//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	bucketKey, bucketSecret = "fleet", "the-buckets-secret"
	// quickFleet is what a board needs besides the addresses of its servers.
	quickFleet = `
[plugins.upgrade]
settle = "1s"
[plugins.channel]
every = "3s"
`
	neverReady = "[plugins.obstacle]\nstuck = true\n"
)

// desk is what headquarters has: the release key, a server with the channel, and a Prometheus.
type desk struct {
	lab      rig.Lab
	releases *scenario.Releases
	// to is where the desk publishes, and url where devices find that.
	to, url    string
	prometheus *scenario.Server
}

func newDesk(t *testing.T) *desk {
	lab := scenario.NewLab(t)
	d := &desk{lab: lab, releases: scenario.NewReleases(t, lab), prometheus: scenario.NewServer(t, lab)}
	d.prometheus.Start(t, "prometheus", "--config.file="+scenario.File(t, "prometheus.yaml", ""),
		"--storage.tsdb.path=data", "--web.listen-address="+d.prometheus.Local, "--web.enable-remote-write-receiver")
	return d
}

func (d *desk) useRegistry(t *testing.T) {
	server := scenario.NewServer(t, d.lab)
	server.Start(t, "docker-registry", "serve", scenario.File(t, "registry.yaml", fmt.Sprintf(
		"{version: 0.1, log: {level: error, accesslog: {disabled: true}}, http: {addr: %q, relativeurls: true}, "+
			"storage: {filesystem: {rootdirectory: %q}}}", server.Local, scenario.BigFolder(t))))
	d.to, d.url = "oci:http://"+server.Local+"/acme/fleet", "oci:http://"+server.InLab+"/acme/fleet"
}

// useBucket runs a private one. It returns the function that starts it again after a Stop.
func (d *desk) useBucket(t *testing.T) (_ *scenario.Server, start func(*testing.T)) {
	server, dir := scenario.NewServer(t, d.lab), scenario.BigFolder(t)
	scenario.Must(t, os.Mkdir(dir+"/bucket", 0o700))
	t.Setenv("AWS_ACCESS_KEY_ID", bucketKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", bucketSecret)
	t.Setenv("AWS_SESSION_TOKEN", "")
	start = func(t *testing.T) {
		server.Start(t, "rclone", "serve", "s3", dir, "--addr="+server.Local, "--config=/dev/null",
			"--auth-key="+bucketKey+","+bucketSecret)
	}
	start(t)
	d.to, d.url = "s3:http://"+server.Local+"/bucket", "s3:http://"+server.InLab+"/bucket"
	return server, start
}

// tables are those of every board of the fleet. The last is [plugins.channel].
func (d *desk) tables() string {
	return fmt.Sprintf("[plugins.report]\nurl = 'http://%s/api/v1/write'\nevery = '5s'\n%surl = %q\n",
		d.prometheus.InLab, quickFleet, d.url)
}

// dropIn returns the option that gives a device its site's name, and more keys of [plugins.channel].
func dropIn(t *testing.T, site, more string) []string {
	file := scenario.File(t, "fleet.toml",
		fmt.Sprintf("[plugins.report]\nsite = %q\n[plugins.channel]\nsite = %[1]q\n%s", site, more))
	scenario.Must(t, os.Chmod(file, 0o600))
	return []string{"--add", file + ":" + bootstrap.DropInDir + "/fleet.toml"}
}

func (d *desk) tryPublish(t *testing.T, args ...string) (string, error) {
	if args = append(args, "--to", d.to, "--key", d.releases.Key()); args[0] != "halt" {
		args = append(args, "--prometheus", "http://"+d.prometheus.Local)
	}
	out, err := d.lab.Tool(t.Context(), append([]string{"publish"}, args...)...).CombinedOutput()
	return string(out), err
}

func (d *desk) publish(t *testing.T, args ...string) {
	t.Helper()
	if out, err := d.tryPublish(t, args...); err != nil {
		t.Fatalf("publish %q: %v\n%s", args, err, out)
	}
}

func (d *desk) status(ctx context.Context, flags ...string) ([]byte, error) {
	args := []string{"fleet", "status", "--prometheus", "http://" + d.prometheus.Local}
	return d.lab.Tool(ctx, append(args, flags...)...).Output()
}

// await wants a line "SITE STATE RELEASE SHOP OUTCOME" for each device in `fleet status`, in the order of the sites.
func (d *desk) await(t *testing.T, want ...string) {
	t.Helper()
	scenario.Eventually(t, fmt.Sprintf("the fleet to be %q", want), func(ctx context.Context) error {
		time.Sleep(time.Second)
		out, err := d.status(ctx, "--json")
		var status fleet.Status
		if err != nil || json.Unmarshal(out, &status) != nil {
			return fmt.Errorf("fleet status prints %q: %w", out, err)
		}
		var lines []string
		for _, site := range status.Sites {
			for _, device := range site.Devices {
				line := fmt.Sprintln(site.Name, device.State, device.OS, device.Apps["shop"], device.Facts["channel_outcome"])
				lines = append(lines, strings.Join(strings.Fields(line), " "))
			}
		}
		if slices.Sort(lines); !slices.Equal(lines, want) {
			return fmt.Errorf("it is %q", lines)
		}
		return nil
	})
}

func awaitChannel(t *testing.T, node scenario.Node, line string) {
	t.Helper()
	node.Await(t, "the channel to say "+line,
		fmt.Sprintf(`sleep 0.5; said=$(keelson channel); echo "$said" >&2; echo "$said" | grep -F %q`, line))
}

// shortenTrial has the timer end the next trial soon, which a release that is to succeed could not bear.
func shortenTrial(t *testing.T, node scenario.Node, limit string) {
	node.Shell(t, fmt.Sprintf(`echo "plugins.upgrade.trial = '%s'" >%s/trial.toml; keelson reload`,
		limit, bootstrap.DropInDir))
}

// closedWindow opens in two hours.
func closedWindow() string {
	now := time.Now().UTC()
	return fmt.Sprintf("plugins.channel.window = {start = '%s', end = '%s'}",
		now.Add(2*time.Hour).Format("15:04"), now.Add(3*time.Hour).Format("15:04"))
}

// TestFleetChannel takes one device without Kubernetes through what a private bucket's channel says.
func TestFleetChannel(t *testing.T) {
	const window = bootstrap.DropInDir + "/window.toml"
	d := newDesk(t)
	bucket, startBucket := d.useBucket(t)
	board := "cluster.engine = ''\nplugins.manifests.enabled = false\n" + fixture.DeviceBuild + d.tables()
	options := []string{"--config", scenario.File(t, "board.toml", board)}
	login := dropIn(t, "berlin", fmt.Sprintf("username = %q\npassword = %q\n", bucketKey, bucketSecret))
	node := scenario.Up(t, d.lab, "n1", d.releases.Options("1.0", slices.Concat(options, login)...)...)
	good := d.releases.Make(t, "2.0", options...)
	bad := d.releases.Make(t, "3.0", "--config", scenario.File(t, "board.toml", board+neverReady),
		"--add", buildObstacle(t)+":"+vendorPlugins)

	scenario.Step(t, "a release is staged outside the window, and a halt withdraws it", func(t *testing.T) {
		node.Wait(t)
		node.Shell(t, fmt.Sprintf("echo %q >%s; keelson reload", closedWindow(), window))
		d.publish(t, "add", good.File, "--site", "berlin")
		awaitChannel(t, node, "release 2.0 is staged, and waiting for the maintenance window")
		d.publish(t, "halt", "2.0")
		d.await(t, "berlin ready 1.0 halted")
		wantIn(t, node.Run(t, "keelson", "upgrade"), "no upgrade is under way")
	})
	scenario.Step(t, "a server that is down leaves the device ready", func(t *testing.T) {
		bucket.Stop()
		node.Await(t, "the warning", "keelson status | grep 'cannot use the channel stable: cannot reach'")
		node.Wait(t)
		startBucket(t)
	})
	scenario.Step(t, "it is installed in the window", func(t *testing.T) {
		d.publish(t, "resume", "2.0")
		node.Shell(t, "rm "+window+"; keelson reload")
		d.await(t, "berlin ready 2.0 current")
	})
	scenario.Step(t, "a person's rollback stays", func(t *testing.T) {
		node.Run(t, "keelson", "upgrade", "--rollback", "--detach")
		d.await(t, "berlin ready 1.0 left")
	})
	scenario.Step(t, "a bad release falls back, and is not tried again", func(t *testing.T) {
		shortenTrial(t, node, "5s")
		d.publish(t, "add", bad.File, "--site", "berlin")
		d.await(t, "berlin failed 1.0 failed")
		wantIn(t, node.Run(t, "keelson", "channel", "poll"), "release 3.0 fell back on node")
		node.AwaitUpgrade(t, "3.0", upgrade.FellBack)
	})
	scenario.Step(t, "the secret is nowhere to be read", func(t *testing.T) {
		shown := node.Shell(t, "keelson logs; keelson status --json; keelson upgrade --json; cat /run/keelson/channel/*.json")
		if wantIn(t, shown, "3.0"); strings.Contains(shown, bucketSecret) {
			t.Error("it is in a log, a status or a file")
		}
	})
}

// TestFleetOfThreeSites rolls out from a registry, to one site first.
func TestFleetOfThreeSites(t *testing.T) {
	scenario.Soak(t)
	d := newDesk(t)
	d.useRegistry(t)
	s := newShop(t, strings.TrimPrefix(fixture.DeviceBuild, "\n[build]\n")+d.tables())
	options := s.freeze(t)
	good := d.releases.Make(t, "2.0", options...)
	badOptions := s.freeze(t)
	board, err := os.ReadFile(badOptions[1])
	scenario.Must(t, err)
	scenario.Must(t, os.WriteFile(badOptions[1], append(board, neverReady...), 0o644))
	bad := d.releases.Make(t, "3.0", append(badOptions, "--add", buildObstacle(t)+":"+vendorPlugins)...)
	bundle := s.pack(t, fixture.AppVersion{Word: "two", Layer: "2", Component: quickSettle}, "1.1", "supplier")
	up := func(site, more string) scenario.Node {
		return scenario.Up(t, d.lab, site, d.releases.Options("1.0", slices.Concat(options, dropIn(t, site, more))...)...)
	}
	first, second, third := up("berlin", "labels.ring = 'first'"), up("lyon", ""), up("oslo", "")

	scenario.Step(t, "three sites report, and one is switched off", func(t *testing.T) {
		d.publish(t, "add", bundle)
		d.await(t, "berlin ready 1.0 1.0 current", "lyon ready 1.0 1.0 current", "oslo ready 1.0 1.0 current")
		third.Run(t, "sync", "-f", "/var")
		third.Cut(t)
	})
	scenario.Step(t, "an app goes to one site first", func(t *testing.T) {
		d.publish(t, "widen", "1.1", "--app", "shop", "--label", "ring=first")
		d.await(t, "berlin ready 1.0 1.1 current", "lyon ready 1.0 1.0 current", "oslo silent 1.0 1.0 current")
		awaitShop(t, first, "1.1 bundle ready", "two")
		d.publish(t, "widen", "1.1", "--app", "shop", "--percent", "100")
	})
	scenario.Step(t, "and so does a release", func(t *testing.T) {
		d.publish(t, "add", good.File, "--label", "ring=first")
		d.await(t, "berlin ready 2.0 1.1 current", "lyon ready 1.0 1.1 current", "oslo silent 1.0 1.0 current")
		d.publish(t, "widen", "2.0", "--percent", "100")
		d.await(t, "berlin ready 2.0 1.1 current", "lyon ready 2.0 1.1 current", "oslo silent 1.0 1.0 current")
	})
	scenario.Step(t, "a bad release falls back, shows, and goes no further", func(t *testing.T) {
		shortenTrial(t, first, "8s")
		d.publish(t, "add", bad.File, "--label", "ring=first")
		d.await(t, "berlin failed 2.0 1.1 failed", "lyon ready 2.0 1.1 current", "oslo silent 1.0 1.0 current")
		table, err := d.status(t.Context())
		scenario.Must(t, err)
		t.Logf("fleet status:\n%s", table)
		wantIn(t, string(table), "release 3.0 fell back")
		refusal, err := d.tryPublish(t, "widen", "3.0", "--percent", "100")
		if t.Log(refusal); err == nil {
			t.Fatal("the rollout was widened")
		}
		wantIn(t, refusal, "is failing at 1 of the 1 sites", "berlin")
		wantIn(t, second.Run(t, "keelson", "channel", "poll"), "wanted: release 2.0", "current")
	})
	scenario.Step(t, "the site that was off catches up", func(t *testing.T) {
		third.Up(t)
		d.await(t, "berlin failed 2.0 1.1 failed", "lyon ready 2.0 1.1 current", "oslo ready 2.0 1.1 current")
	})
}

// TestFleetClusterFromAStick upgrades a site with no link, whose worker gets the release from another node's stick.
func TestFleetClusterFromAStick(t *testing.T) {
	scenario.Soak(t)
	const board = siteBoard + fixture.DeviceBuild + "[plugins.control-agent]\n" + quickFleet +
		"stick_label = 'FLEET'\nwindow = {start = '0:00', end = '0:00'}\n"
	s := newSite(t, "a=control-plane", "w=worker")
	s.options = append(s.options, "--config", scenario.File(t, "board.toml", board))
	r, files := scenario.NewReleases(t, s.lab), t.TempDir()
	next := r.Make(t, "2.0", s.options...)
	inCheckout(t, "bin/keelson-image", "publish", "add", next.File, "--to", files+"/fleet",
		"--key", r.Key(), "--percent", "100")
	s.options = r.Options("1.0", append(s.options, "--disk", "stick=64MiB")...)
	a, w := s.up(t, "a", "systemd"), s.up(t, "w", "systemd")
	waitForAll(t, a, w)

	writeStick(t, a, "FLEET", files)
	plugInAndPoll := func(t *testing.T) {
		a.Shell(t, plugIn)
		t.Log(a.Await(t, "the stick to be read", "keelson channel poll"))
	}

	scenario.Step(t, "the node with the stick goes first", func(t *testing.T) {
		a.Await(t, "the worker to tell its release",
			`kubectl get node w -o jsonpath='{.metadata.annotations.keelson\.dev/channel}' | grep -F '"1.0"'`)
		plugInAndPoll(t)
		a.AwaitUpgrade(t, "2.0", upgrade.Committed)
	})
	scenario.Step(t, "the worker follows", func(t *testing.T) {
		plugInAndPoll(t) // the new boot has lost the stand-in
		w.AwaitUpgrade(t, "2.0", upgrade.Committed)
		a.Await(t, "the rollout to end", "kubectl wait osupgrade keelson-channel --for=condition=Complete --timeout=10s")
	})
	scenario.Step(t, "a person's rollback stays", func(t *testing.T) {
		w.Run(t, "keelson", "upgrade", "--rollback", "--detach")
		awaitChannel(t, a, "left: someone has taken node w back from release 2.0")
		w.AwaitUpgrade(t, "1.0", upgrade.Committed)
		wantOutput(t, a, "kubectl get osupgrades -o jsonpath='{.items[*].status.phase}'", "Succeeded")
	})
}
