// Package sitefiles lets a site's nodes fetch files from each other by digest, so that the site downloads each once.
//
// A node publishes a key and the digests that it offers in an annotation of its Node, which no other worker can write.
// Both ends of a connection must hold a published key. That works under every engine, and with any clock.
package sitefiles

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"sync"

	"keelson.dev/keelson/sdk"
)

// File is the first Size bytes at a device path, which may be that of a block device.
type File struct {
	// SHA256 is in lower-case hex.
	SHA256 string
	Size   int64
	Path   string
}

// Offer lists the files that this node has for others. It runs in a Check.
type Offer func(ctx context.Context, host *sdk.Host) ([]File, error)

// Exchange is one plugin's end. It outlives a change of config.
type Exchange struct {
	name string
	port uint16
	// identity is made when it is first needed, and is never stored.
	identity func() (tls.Certificate, error)

	// mu guards the rest.
	mu     sync.Mutex
	seen   view
	server *server
}

// New returns an Exchange. Its component, its port and the annotation keelson.dev/NAME all have the name.
func New(name string, port uint16) *Exchange {
	return &Exchange{name: name, port: port, identity: sync.OnceValues(newIdentity)}
}

// entry is what a node publishes.
type entry struct {
	// Key is the SHA-256 of its public key.
	Key string `json:"key"`
	// Address is where it serves Files, which are digests.
	Address netip.AddrPort `json:"address,omitzero"`
	Files   []string       `json:"files,omitempty"`
}

func (e *Exchange) annotation() string { return "keelson.dev/" + e.name }

func (e *Exchange) entryOf(node sdk.Object) (found entry, ok bool) {
	err := json.Unmarshal([]byte(node.String("metadata", "annotations", e.annotation())), &found)
	return found, err == nil && found.Key != ""
}

// view is the site as this node last saw it.
type view struct {
	node string
	// keys are the other nodes'.
	keys []string
	// files have paths under the host's root.
	files []File
	// own is what this node should publish, and published the text that it has. Both are empty on a lone node.
	own       entry
	published string
}

func (v view) text() string {
	if v.own.Key == "" {
		return ""
	}
	text, _ := json.Marshal(v.own) // it is plain data
	return string(text)
}

// Component publishes this node's key and serves what it offers. It listens only
// while the cluster has another node, and there is something to offer.
func (e *Exchange) Component(offer Offer) sdk.Component {
	return sdk.Component{
		Name:       e.name,
		After:      []string{sdk.KubernetesAPI},
		BestEffort: true,
		Contributions: []sdk.Contribution{
			sdk.Ports{e.name: {Protocol: sdk.TCP, Number: e.port, From: sdk.FromSite}}.Contribution(),
		},
		Apply: func(ctx context.Context, host *sdk.Host) error { return e.apply(ctx, host, offer) },
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			v, err := e.look(ctx, host, offer)
			switch {
			case err != nil:
				return sdk.Status{}, err
			case v.published != v.text() || v.own.Address != e.listeningAt():
				return sdk.Drifted("what this node has for the site's other nodes has changed"), nil
			}
			return sdk.Ready(), nil
		},
		Stop: func(context.Context, *sdk.Host) error { return e.listen(netip.AddrPort{}) },
	}
}

func (e *Exchange) apply(ctx context.Context, host *sdk.Host, offer Offer) error {
	v, err := e.look(ctx, host, offer)
	if err != nil {
		return err
	}
	if err := e.listen(v.own.Address); err != nil || v.published == v.text() {
		return err
	}
	annotations := sdk.Object{e.annotation(): nil}
	if text := v.text(); text != "" {
		annotations[e.annotation()] = text
	}
	return host.MergePatch(ctx, sdk.NodeRef(v.node), sdk.Object{"metadata": sdk.Object{"annotations": annotations}})
}

// look also keeps the view for the server, which has no Host. So a node loses its access when its Node is deleted.
func (e *Exchange) look(ctx context.Context, host *sdk.Host, offer Offer) (v view, err error) {
	self, own, others, err := Nodes(ctx, host)
	if err != nil {
		return v, err
	}
	v.node, v.published = self.Name, own.String("metadata", "annotations", e.annotation())
	if own != nil && len(others) > 0 {
		identity, identityErr := e.identity()
		files, offerErr := offer(ctx, host)
		if err := errors.Join(identityErr, offerErr); err != nil {
			return v, err
		}
		v.own.Key = keyOf(identity.Leaf)
		for _, file := range files {
			v.files = append(v.files, File{SHA256: file.SHA256, Size: file.Size, Path: host.Path(file.Path)})
			v.own.Files, v.own.Address = append(v.own.Files, file.SHA256), netip.AddrPortFrom(self.Address, e.port)
		}
		slices.Sort(v.own.Files)
	}
	for _, node := range others {
		if published, ok := e.entryOf(node); ok {
			v.keys = append(v.keys, published.Key)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.seen = v
	return v, nil
}

// Nodes returns this node with its Node, which is nil until it has registered, and the site's other Nodes.
// A board without an engine has none.
func Nodes(ctx context.Context, host *sdk.Host) (self sdk.NodeFacts, own sdk.Object, others []sdk.Object, err error) {
	if _, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeconfig); err != nil {
		return self, nil, nil, sdk.IgnoreNotFound(err)
	}
	if self, err = host.Facts.Node(ctx); err != nil {
		return self, nil, nil, err
	}
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	for _, node := range nodes {
		if node.Ref().Name == self.Name {
			own = node
		} else {
			others = append(others, node)
		}
	}
	return self, own, others, err
}
