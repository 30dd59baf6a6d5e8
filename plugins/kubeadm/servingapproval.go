package kubeadm

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const approvalsName = "kubelet-approvals"

// approvalsComponent approves the workers' serving certificates, which the controller manager then signs.
func approvalsComponent() sdk.Component {
	return plan.Planner(planApprovals).BestEffort(approvalsName, sdk.KubernetesAPI)
}

func planApprovals(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	ref := signingRef("")
	query := sdk.Query{APIVersion: ref.APIVersion, Kind: ref.Kind, Fields: "spec.signerName=" + servingSigner}
	requests, err := host.Kube.List(ctx, query)
	requests = slices.DeleteFunc(requests, func(request sdk.Object) bool {
		return !strings.HasPrefix(request.Ref().Name, servingPrefix) || len(request.Objects("status", "conditions")) > 0
	})
	if err != nil || len(requests) == 0 {
		return plan.Done(), err
	}
	nodes, nodesErr := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	text, readErr := os.ReadFile(host.Path(pkiDir + "/apiserver.crt"))
	api, err := bootstrap.ParseCertificate(string(text))
	if err := errors.Join(nodesErr, readErr, err); err != nil {
		return plan.Step{}, err
	}
	status, due := sdk.Ready(), []sdk.Object{}
	for _, request := range requests {
		// It is not denied, since the Node may be about to report its new address.
		if cause := checkServing(request, nodes, api); cause != nil {
			status = status.WithWarning("request %s is not approved: %v", request.Ref().Name, cause)
		} else {
			due = append(due, request)
		}
	}
	if len(due) == 0 {
		return plan.Report(status), nil
	}
	grant := func() error { return approve(ctx, host, due) }
	return plan.Fix(grant, "a worker asks for its kubelet's certificate"), nil
}

func approve(ctx context.Context, host *sdk.Host, requests []sdk.Object) error {
	approved := sdk.Object{"type": "Approved", "status": "True", "reason": "KeelsonWorker"}
	for _, request := range requests {
		// The version ties the approval to the request that was checked. Another control plane may be first.
		body, err := json.Marshal(sdk.Object{
			"metadata": sdk.Object{"resourceVersion": request.Get("metadata", "resourceVersion")},
			"status":   sdk.Object{"conditions": []sdk.Object{approved}},
		})
		if err == nil {
			_, err = host.Kube.Patch(ctx, request.Ref(), sdk.Patch{Type: sdk.MergePatch, Body: body, Subresource: "approval"})
		}
		if sdk.IgnoreNotFound(err) != nil && !errors.Is(err, sdk.ErrConflict) {
			return err
		}
	}
	return nil
}

// checkServing lets a kubelet have its own name and address only. A kubelet reports its address itself,
// and the same CA vouches for the API, so it must not get one under which it could pass for another.
func checkServing(request sdk.Object, nodes []sdk.Object, api *x509.Certificate) error {
	text, _ := base64.StdEncoding.DecodeString(request.String("spec", "request")) // the API server has checked it
	block, _ := pem.Decode(text)
	if block == nil {
		return errors.New("it contains no request")
	}
	asked, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return err
	}
	user := request.String("spec", "username")
	name, isNode := strings.CutPrefix(user, "system:node:")
	if !isNode || asked.Subject.String() != nodeSubject(name).String() ||
		!slices.Equal(asked.DNSNames, []string{name}) || len(asked.IPAddresses) != 1 {
		return fmt.Errorf("%s asks for more than a kubelet's own name and address", user)
	}
	address := asked.IPAddresses[0]
	if !address.IsGlobalUnicast() && !address.IsLinkLocalUnicast() ||
		api.VerifyHostname(name) == nil || api.VerifyHostname(address.String()) == nil {
		return fmt.Errorf("%s or %s also names the API: give the node another, or take it out of sans", name, address)
	}
	return checkOwner(nodes, name, address.String())
}

func checkOwner(nodes []sdk.Object, name, address string) error {
	owns := false
	for _, node := range nodes {
		isOwn, isUp := node.Ref().Name == name, node.Condition("Ready").String("status") == "True"
		switch has := slices.ContainsFunc(node.Objects("status", "addresses"), func(a sdk.Object) bool {
			return a.String("address") == address
		}); {
		case has && isOwn:
			owns = true
		case has && (isUp || isControlPlane(node)): // a worker that is off may have lost its lease
			return fmt.Errorf("%s is the address of node %s", address, node.Ref().Name)
		}
	}
	if !owns {
		return fmt.Errorf("node %s does not report the address %s", name, address)
	}
	return nil
}

// isControlPlane says whether a Node is a control plane or a witness, by a label that no kubelet can set.
func isControlPlane(node sdk.Object) bool {
	return node.Get("metadata", "labels", controlPlaneRole) != nil
}
