package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/sdk"
)

const setSize = 25

// addOn returns the options that add a folder for the manifests plugin.
func (b bench) addOn(name, component, objects string) ([]string, error) {
	file, componentErr := b.files.Write(name+"/component.toml", component)
	_, objectsErr := b.files.Write(name+"/objects.yaml", objects)
	return []string{"--add", filepath.Dir(file) + ":" + sdk.ManifestsDir + "/" + name},
		errors.Join(componentErr, objectsErr)
}

func configMaps(prefix string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s-%d, "+
			"namespace: default}\ndata: {text: %s}\n", prefix, i, strings.Repeat("x", 500))
	}
	return text.String()
}

// timeReturn prints when it asked for the deletion of a ConfigMap, and when
// a watch, opened beforehand, showed it again.
const timeReturn = `
name=%s api=https://$(hostname):6443/api/v1/namespaces/default/configmaps
sed -n 's/.*client-.*-data: //p' /etc/kubernetes/admin.conf |
	while read -r part; do echo "$part" | base64 -d; done >/run/admin.pem
ask="curl --fail --silent --no-buffer --cert /run/admin.pem --cacert /etc/kubernetes/pki/ca.crt"
$ask --max-time 3 "$api?watch&fieldSelector=metadata.name=$name" | {
	read -r present
	sleep 0.5
	began=$(date +%%s.%%N)
	$ask --request DELETE --output /dev/null $api/$name
	read -r deleted && read -r added && echo $began $(date +%%s.%%N)
}`

func (b bench) repair(ctx context.Context) ([]figure, error) {
	const apply = "kubectl apply --server-side --filename=/usr/share/by-hand.yaml"
	options, addOnErr := b.addOn("kept", "", configMaps("kept", setSize))
	twin, twinErr := b.files.Write("by-hand.yaml", configMaps("by-hand", setSize))
	if err := errors.Join(addOnErr, twinErr); err != nil {
		return nil, err
	}
	f := figure{name: "repair"}
	err := trial(func(ctx context.Context, lab rig.Lab) error {
		n, err := b.powerOn(ctx, lab, "bench", append(options, "--add", twin+":/usr/share/"))
		if err != nil {
			return err
		}
		if _, err := n.shell(ctx, "keelson wait; "+apply+"; sleep 5"); err != nil {
			return err
		}
		for i := range b.pairs {
			var began, ended float64
			if err := n.numbers(ctx, fmt.Sprintf(timeReturn, fmt.Sprint("kept-", i%setSize)), &began, &ended); err != nil {
				return err
			}
			f.ours.add("ours", ended-began)
			timedApply := "kubectl delete configmap by-hand-0 >&2; date +%s.%N; " + apply + " >&2; date +%s.%N"
			if err := n.numbers(ctx, timedApply, &began, &ended); err != nil {
				return err
			}
			f.baseline.add("kubectl", ended-began)
		}
		return nil
	}).run(ctx)
	return []figure{f}, err
}

func (b bench) scale(ctx context.Context) ([]figure, error) {
	const small, large = 20, 200
	var folders [][]string
	for i := range large {
		// They start on a node that has booted, so that the boot is no part of the time.
		name := fmt.Sprint("set-", i)
		folder, err := b.addOn(name, fmt.Sprintf("needs = [%q]\n", sdk.ClusterDNS), configMaps(name, setSize))
		if err != nil {
			return nil, err
		}
		folders = append(folders, folder)
	}
	converge := func(count int, seconds, memory *samples) trial {
		return func(ctx context.Context, lab rig.Lab) error {
			n, err := b.powerOn(ctx, lab, "bench", slices.Concat(folders[:count]...))
			if err != nil {
				return err
			}
			device, err := n.settle(ctx)
			if err != nil {
				return err
			}
			seconds.add(fmt.Sprint(count, " components, seconds"), timeForSets(device))
			used, err := n.usage(ctx, processes(device)...)
			memory.add(fmt.Sprint(count, " components, MiB"), used.memory)
			return err
		}
	}
	seconds, memory := figure{name: "scale-time"}, figure{name: "scale-memory"}
	err := b.alternate(ctx, converge(small, &seconds.baseline, &memory.baseline),
		converge(large, &seconds.ours, &memory.ours))
	return []figure{seconds, memory}, err
}

// timeForSets adds the time to read the sets, before any component starts, to the time to apply them.
func timeForSets(device report.Device) float64 {
	read, first, last := math.Inf(1), math.Inf(1), 0.0
	for _, c := range device.Components {
		if c.StartedAt > 0 {
			read = min(read, c.StartedAt)
		}
		if strings.HasPrefix(c.Name, "set-") {
			first, last = min(first, c.StartedAt), max(last, c.ReadyAt)
		}
	}
	return read + last - first
}
