package kubeadm

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	rotationMap  = "keelson-ca-rotation"
	rotationMaps = "/api/v1/namespaces/" + systemNamespace + "/configmaps"
	// rotationAnnotation contains a Node's [progress]. A node without one knows of no rotation, and looks for none.
	rotationAnnotation = "keelson.dev/ca-rotation"
)

// rotationStage ends once every member is through it. The numbers are stored.
type rotationStage int

const (
	gathering rotationStage = iota + 1
	trusting
	restarting
	switching
	refreshing
	dropping
)

// String follows "to".
func (s rotationStage) String() string {
	return map[rotationStage]string{
		gathering: "take part", trusting: "trust the new authorities", restarting: "have pods trust them",
		switching: "use the new authorities", refreshing: "renew its pods' tokens", dropping: "drop the old authorities",
	}[s]
}

// ofFiles is the latest stage so far that changes the authorities' files.
func (s rotationStage) ofFiles() rotationStage {
	if s == restarting || s == refreshing {
		return s - 1
	}
	return s
}

// rotation is the cluster's state of one that is under way. Whoever has the old keys can read it, and learns nothing.
type rotation struct {
	ID    string        `json:"id"`
	Stage rotationStage `json:"stage"`
	// Members are the Nodes' UIDs, so one that is removed and registers again is no longer among them.
	Members []string `json:"members"`
	CA      string   `json:"ca,omitempty"`
	// Grants are by [progress.Key]: the new authorities, sealed to that key, or a worker's certificate for it.
	Grants map[string][]byte `json:"grants,omitempty"`
	// Pods are the UIDs of those that started before they could trust the new CA.
	Pods []string `json:"pods,omitempty"`

	// version keeps two nodes from both writing the next stage.
	version string
}

// progress is what a node says of its part.
type progress struct {
	ID string `json:"id"`
	// Key is the public half of one that the node has made for this rotation, in base64.
	Key   string        `json:"key,omitempty"`
	Stage rotationStage `json:"stage,omitempty"`
}

func progressOf(node sdk.Object) (p progress) {
	_ = json.Unmarshal([]byte(node.String("metadata", "annotations", rotationAnnotation)), &p) // then it has said nothing
	return p
}

func (p progress) publish(ctx context.Context, host *sdk.Host, node string) error {
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return kubeobject.Annotate(ctx, host, node, rotationAnnotation, string(text))
}

func (r rotation) includes(node sdk.Object) bool {
	return slices.Contains(r.Members, node.String("metadata", "uid"))
}

func (r rotation) isThrough(node sdk.Object) bool {
	said := progressOf(node)
	return said.ID == r.ID && said.Stage >= r.Stage
}

var errUnsigned = errors.New("ConfigMap " + systemNamespace + "/" + rotationMap + " is not signed by this cluster's CA")

// readRotation checks the signature, or the right to write a ConfigMap would be the right to plant a CA.
// With [errUnsigned] it returns only the version.
func readRotation(ctx context.Context, host *sdk.Host) (r rotation, err error) {
	// A worker may get this one object, and watch none.
	data, err := host.Kube.Do(ctx, sdk.Request{Path: rotationMaps + "/" + rotationMap})
	var holder sdk.Object
	if err == nil {
		err = json.Unmarshal(data, &holder)
	}
	if err != nil {
		return r, err
	}
	r.version = holder.String("metadata", "resourceVersion")
	text := []byte(holder.String("data", "rotation"))
	signature, _ := base64.StdEncoding.DecodeString(holder.String("data", "signature")) // what is left does not verify
	for _, ca := range splitBundle(storedCA(host)) {
		issuer, err := bootstrap.ParseCertificate(ca)
		if err != nil {
			continue
		}
		algorithm := x509.ECDSAWithSHA256
		if issuer.PublicKeyAlgorithm == x509.RSA {
			algorithm = x509.SHA256WithRSA
		}
		if issuer.CheckSignature(algorithm, text, signature) == nil {
			err := json.Unmarshal(text, &r)
			return r, err
		}
	}
	return r, errUnsigned
}

// save fails if another node has written the rotation's state since it was read.
func (r rotation) save(ctx context.Context, host *sdk.Host) error {
	issuer, issuerErr := clusterCA().load(host.Path(pkiDir))
	text, err := json.Marshal(r)
	if err := errors.Join(issuerErr, err); err != nil {
		return err
	}
	signature, err := crypto.SignMessage(issuer.PrivateKey.(crypto.Signer), rand.Reader, text, crypto.SHA256)
	if err != nil {
		return err
	}
	holder := kubeobject.ConfigMap(systemNamespace, rotationMap,
		sdk.Object{"rotation": string(text), "signature": signature})
	request := sdk.Request{Method: http.MethodPost, Path: rotationMaps}
	if r.version != "" {
		holder.Set(r.version, "metadata", "resourceVersion")
		request = sdk.Request{Method: http.MethodPut, Path: rotationMaps + "/" + rotationMap}
	}
	if request.Body, err = json.Marshal(holder); err == nil {
		_, err = host.Kube.Do(ctx, request)
	}
	return err
}

// operator adds "keelson cluster rotate-ca" to the life cycle's subcommands.
type operator struct {
	*driver
	*membership.Lifecycle
}

// RotateCA implements [clustercmd.Rotator].
func (o operator) RotateCA(ctx context.Context, host *sdk.Host) (names []string, err error) {
	if o.isWorker() {
		return nil, errors.New("a worker has no authority: run this on a control plane")
	}
	if onTrial, err := sdk.OnTrial(ctx, host.Facts); err != nil {
		return nil, err
	} else if onTrial {
		return nil, errors.New("this slot is on trial, and the release before it might not follow: wait for the commit")
	}
	if err := o.cluster.RequireNoChange(host); err != nil {
		return nil, err
	}
	r, err := readRotation(ctx, host)
	if errors.Is(err, sdk.ErrNotFound) || errors.Is(err, errUnsigned) {
		r.ID, r.Stage = rand.Text(), gathering
	} else if err != nil {
		return nil, fmt.Errorf("ask the API whether a rotation is under way: %w", err)
	}
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	if err != nil {
		return nil, err
	}
	r.Members = nil
	for _, node := range nodes {
		names, r.Members = append(names, node.Ref().Name), append(r.Members, node.String("metadata", "uid"))
	}
	rights := kubeobject.ReadableBy(kubeobject.ConfigMap(systemNamespace, rotationMap, nil),
		rotationMap, kubeobject.Subjects("Group", nodesGroup))[1:]
	if err := errors.Join(host.Kube.Apply(ctx, rights...), o.revokeTokens(ctx, host)); err != nil {
		return nil, err
	}
	if err := r.save(ctx, host); err != nil {
		return nil, fmt.Errorf("store the rotation: %w; run this again", err)
	}
	node, err := host.OwnNode(ctx)
	if err != nil || progressOf(node).ID == r.ID {
		return names, err
	}
	return names, progress{ID: r.ID}.publish(ctx, host, node.Ref().Name)
}

// RequireNoRotation implements [clustercmd.Rotator].
func (operator) RequireNoRotation(_ context.Context, host *sdk.Host) error {
	underWay, err := store.Exists(host, rotationKeyFile)
	if underWay {
		return fmt.Errorf(`the cluster is replacing its authorities: try again after "keelson wait %s"`, rotationName)
	}
	return err
}

func (*driver) revokeTokens(ctx context.Context, host *sdk.Host) error {
	tokens, err := joiners.Tokens(ctx, host)
	for _, token := range tokens {
		err = errors.Join(err, joiners.Revoke(ctx, host, token.ID))
	}
	return err
}
