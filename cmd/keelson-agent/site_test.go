package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/host/hosttest/kubetest"
	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/upgrades/agentapi"
	"keelson.dev/keelson/plugins/controlagent"
	"keelson.dev/keelson/plugins/controlagent/agent"
	"keelson.dev/keelson/plugins/controlagent/osupgrade"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

const (
	oldVersion = "1.0"
	toTwo      = "version: '2.0'\nimage: {url: 'http://releases.example/2.0'}\n"

	poll      = 20 * time.Millisecond
	waitLimit = time.Minute

	upgradesPath = "/apis/keelson.dev/v1alpha1/osupgrades"
)

var shared kubetest.Shared

func TestMain(m *testing.M) {
	defer shared.Stop()
	m.Run()
}

// site is a real API server with the plugin's objects. Its agents have the
// service account's own token, so the shipped RBAC is all that they get.
type site struct {
	*testing.T
	server  *kubetest.Server
	admin   sdk.Kube
	address string
	account string
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{T: t, server: shared.Server(t), account: t.TempDir()}
	client := kube.New(kube.Options{})
	t.Cleanup(client.Close)
	client.Use(s.server.Kubeconfig)
	s.admin = client.For("test")
	s.must(s.admin.Apply(t.Context(), plugintest.Start(t, controlagent.New(), "").Component("control-agent").Objects...))

	var token struct{ Status struct{ Token string } }
	const account = "/api/v1/namespaces/kube-system/serviceaccounts/keelson-agent"
	s.must(json.Unmarshal(s.do(http.MethodPost, account+"/token", `{"spec": {}}`), &token))
	config, err := s.server.Config()
	s.must(err)
	s.address = strings.TrimPrefix(config.Host, "https://")
	s.must(os.WriteFile(s.account+"/ca.crt", config.CAData, 0o600))
	s.must(os.WriteFile(s.account+"/token", []byte(token.Status.Token), 0o600))

	s.eventually("the CRD is served", func() error {
		_, err := s.admin.Do(t.Context(), sdk.Request{Path: upgradesPath})
		return err
	})
	for _, collection := range []string{upgradesPath, "/api/v1/nodes", "/api/v1/namespaces/default/events"} {
		s.do(http.MethodDelete, collection, "")
	}
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) do(method, path, body string) []byte {
	s.Helper()
	answer, err := s.admin.Do(s.Context(), sdk.Request{Method: method, Path: path, Body: []byte(body)})
	s.must(err)
	return answer
}

func (s *site) eventually(what string, check func() error) {
	s.Helper()
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(poll) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s: %v", what, err)
		}
	}
}

// linger gives the agents time to do what they should not.
func (s *site) linger() { time.Sleep(25 * poll) }

func upgradeRef(name string) sdk.Ref {
	return sdk.Ref{APIVersion: osupgrade.APIVersion, Kind: osupgrade.Kind, Name: name}
}

func (s *site) tryApply(name, spec string) error {
	text := fmt.Sprintf("apiVersion: %s\nkind: OSUpgrade\nmetadata: {name: %s}\nspec:\n  %s",
		osupgrade.APIVersion, name, strings.ReplaceAll(spec, "\n", "\n  "))
	return s.admin.Apply(s.Context(), manifest.MustParse(name, []byte(text))...)
}

func (s *site) apply(name, spec string) {
	s.Helper()
	s.must(s.tryApply(name, spec))
}

func (s *site) get(name string) (u osupgrade.Upgrade) {
	s.Helper()
	s.must(json.Unmarshal(s.do(http.MethodGet, upgradesPath+"/"+name, ""), &u))
	return u
}

// shows waits until the columns of "kubectl get" have all these.
func (s *site) shows(name string, wants ...string) {
	s.Helper()
	s.eventually(fmt.Sprintf("%s shows %q", name, wants), func() error {
		u := s.get(name)
		row := fmt.Sprintf("[%s] %s | %s | %s", u.Status.Phase, u.Status.Done, u.Status.Summary, u.Status.Reason)
		for _, want := range wants {
			if !strings.Contains(row, want) || u.Status.ObservedGeneration != u.Generation {
				return fmt.Errorf("it shows %s", row)
			}
		}
		return nil
	})
}

func (s *site) emits(eventType, reason, message string) {
	s.Helper()
	s.eventually("the Event "+reason, func() error {
		if events := s.events(eventType, reason); !strings.Contains(events, message) {
			return fmt.Errorf("there are %s", events)
		}
		return nil
	})
}

func (s *site) events(eventType, reason string) string {
	s.Helper()
	fields := "involvedObject.kind=OSUpgrade,type=" + eventType + ",reason=" + reason
	return string(s.do(http.MethodGet, "/api/v1/namespaces/default/events?fieldSelector="+fields, ""))
}

// node is a Node, its host and its agent.
type node struct {
	*site
	*host
	name, socket string
	halt         func()
}

// register adds a Node that is Ready and has no agent.
func (s *site) register(name string, labels sdk.Object) {
	s.Helper()
	s.must(s.admin.Apply(s.Context(), sdk.Object{
		"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": name, "labels": labels},
	}))
	s.setCondition(name, "Ready", "True", "")
}

func (s *site) setCondition(node, conditionType, status, message string) {
	s.Helper()
	s.patchCondition(node, fmt.Sprintf(`{"type": %q, "status": %q, "message": %q}`, conditionType, status, message))
}

func (s *site) patchCondition(node, condition string) {
	s.Helper()
	body := fmt.Appendf(nil, `{"status": {"conditions": [%s]}}`, condition)
	_, err := s.admin.Patch(s.Context(), sdk.Ref{APIVersion: "v1", Kind: "Node", Name: node}, sdk.Patch{
		Type: sdk.StrategicPatch, Subresource: "status", Body: body,
	})
	s.must(err)
}

func (s *site) add(name string, role sdk.Role) *node {
	s.Helper()
	labels := sdk.Object{osupgrade.AgentLabel: "true", "keelson.dev/role": string(role), "name": name}
	if role != sdk.Worker {
		labels["node-role.kubernetes.io/control-plane"] = ""
	}
	s.register(name, labels)
	n := &node{
		site: s, name: name, socket: filepath.Join(misbehave.RunDir(s), "host.sock"),
		host: &host{hostState: hostState{
			device: socket.Device{Board: "gateway", Arch: "arm64", Ready: true},
			status: upgrade.Status{Running: oldVersion, Phase: upgrade.Idle},
		}},
	}
	stop, err := agentapi.Listen(n.socket, n.host)
	s.must(err)
	s.Cleanup(stop)
	n.run()
	return n
}

// run starts an agent that remembers nothing.
func (n *node) run() {
	n.Helper()
	a, err := agent.New(agent.Options{
		Node: n.name, API: n.address, AccountDir: n.account, Host: socket.Client(n.socket), Poll: poll,
		Log: slog.New(slog.NewTextHandler(n.Output(), nil)).With("node", n.name),
	})
	n.must(err)
	n.eventually("the agent's own check passes", func() error { return a.Check(n.Context()) })
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { a.Run(ctx) })
	n.halt = func() {
		cancel()
		running.Wait()
	}
	n.Cleanup(n.halt)
}

func (n *node) awaitHost(what string, holds func(hostState) bool) {
	n.Helper()
	n.eventually("the host of "+n.name+" "+what, func() error {
		if state := n.state(); !holds(state) {
			return fmt.Errorf("it has %+v", state)
		}
		return nil
	})
}

func (n *node) awaitPhase(phase upgrade.Phase) {
	n.Helper()
	n.awaitHost("is "+string(phase), func(s hostState) bool { return s.status.Phase == phase })
}

// rebootInto takes the node, once it is asked, through a reboot that ends in a phase.
func (n *node) rebootInto(phase upgrade.Phase, reason string) {
	n.Helper()
	n.awaitPhase(upgrade.Downloading)
	n.halt()
	n.enter(phase, 0, reason)
	n.run()
}

func (s *site) wantUntouched(nodes ...*node) {
	s.Helper()
	s.linger()
	for _, n := range nodes {
		if state := n.state(); state.attempts > 0 {
			s.Fatalf("node %s was asked while it was not the current node: %+v", n.name, state)
		}
	}
}
