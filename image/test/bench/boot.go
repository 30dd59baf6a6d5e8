package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/image/test/bench/plain"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// boots is one way to boot the image, and its times.
type boots struct {
	name    string
	options []string
	// settle is a command that returns once the first boot has no work left.
	settle string

	first, settled, again samples
}

func (b bench) boot(ctx context.Context) ([]figure, error) {
	serial, err := plain.Procedure{Init: b.init}.Options(string(b.files), 0)
	if err != nil {
		return nil, err
	}
	payload, err := b.payload()
	if err != nil {
		return nil, err
	}
	baseline := &boots{
		name: "baseline", options: serial,
		settle: "kubectl wait --for=condition=Ready pods --all --all-namespaces --timeout=3m",
	}
	ours := &boots{name: "ours", settle: "keelson wait"}
	laden := &boots{name: "with the payload", options: payload, settle: "keelson wait"}
	err = b.alternate(ctx, b.bootTwice(baseline), b.bootTwice(ours), func(ctx context.Context, lab rig.Lab) error {
		_, err := b.firstBoot(ctx, lab, laden)
		return err
	})
	return []figure{
		{"first-boot", ours.first, baseline.first},
		{"first-boot-payload", laden.first, ours.first},
		{"payload-imported", laden.settled, nil},
		{"reboot", ours.again, baseline.again},
	}, err
}

func (b bench) firstBoot(ctx context.Context, lab rig.Lab, way *boots) (node, error) {
	n, err := b.powerOn(ctx, lab, "bench", way.options)
	if err != nil {
		return n, err
	}
	if err := n.StartProbe(ctx); err != nil {
		return n, err
	}
	if _, err := n.AwaitProbe(ctx); err != nil {
		return n, err
	}
	way.first.add(way.name+", first boot", n.uptime())
	_, err = n.shell(ctx, way.settle)
	way.settled.add(way.name+", settled", n.uptime())
	return n, err
}

func (b bench) bootTwice(way *boots) trial {
	return func(ctx context.Context, lab rig.Lab) error {
		n, err := b.firstBoot(ctx, lab, way)
		if err != nil {
			return err
		}
		// kubeadm syncs nothing, so the baseline would not survive the cut otherwise.
		if _, err := n.shell(ctx, "sync --file-system /var"); err != nil {
			return err
		}
		if err := n.Cut(ctx); err != nil {
			return err
		}
		if n, err = b.powerOn(ctx, lab, n.Name, way.options); err != nil {
			return err
		}
		_, err = n.AwaitProbe(ctx)
		way.again.add(way.name+", reboot", n.uptime())
		return err
	}
}

// payload returns the options that add eight add-ons, each of which waits for
// the pod network, as one with pods does, and names an image of 256 MiB.
func (b bench) payload() ([]string, error) {
	const addOns, layers, files, fileSize = 8, 4, 64, 1 << 20
	var options []string
	random, content := rand.NewChaCha8([32]byte{}), make([]byte, fileSize)
	for i := range addOns {
		name := fmt.Sprint("payload-", i)
		image := oci.Image{Name: "keelson.dev/lab/" + name + ":1", Entrypoint: "/0/0"}
		for l := range layers {
			layer := tree.Tree{}
			for f := range files {
				_, _ = random.Read(content) // it cannot fail
				layer.Text(fmt.Sprint("/", l, "/", f), string(content))
			}
			image.Layers = append(image.Layers, layer)
		}
		archive, err := b.files.Archive(name+".tar", image)
		if err != nil {
			return nil, err
		}
		folder, err := b.addOn(name,
			fmt.Sprintf("needs = [%q]\nimages = [%q]\n", sdk.PodNetwork, image.Name), configMaps(name, 1))
		if err != nil {
			return nil, err
		}
		options = append(append(options, folder...), "--add", archive+":"+wellknown.ImagesDir+"/")
	}
	return options, nil
}
