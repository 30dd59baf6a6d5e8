//go:build e2e

package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

const accountDir = "/var/run/secrets/kubernetes.io/serviceaccount/"

// client is a Kubernetes client that is small enough for twenty pods on a lab
// node. After an error it does nothing until err is cleared, so that a round
// never acts on a read that failed.
type client struct {
	http *http.Client
	err  error
	// kept has, by path, what ensure last applied and what came of it.
	kept map[string]string
	// updates is set for an operator whose role lets it create and update, but not patch.
	updates bool
}

func inCluster() (*client, error) {
	authority, err := os.ReadFile(accountDir + "ca.crt")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	return &client{http: &http.Client{Transport: transport, Timeout: 5 * time.Second}, kept: map[string]string{}}, err
}

// do returns nil for what is not found.
func (c *client) do(method, path, mediaType string, body sdk.Object) (answer sdk.Object) {
	if c.err == nil {
		if answer, c.err = c.send(method, path, mediaType, body); c.err != nil {
			c.err = fmt.Errorf("%s %s: %w", method, path, c.err)
		}
	}
	return answer
}

func (c *client) send(method, path, mediaType string, body sdk.Object) (answer sdk.Object, _ error) {
	token, tokenErr := os.ReadFile(accountDir + "token")
	data, encodeErr := json.Marshal(body)
	if body == nil {
		data = nil
	}
	server := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	request, err := http.NewRequestWithContext(context.Background(), method, "https://"+server+path, bytes.NewReader(data))
	if err := errors.Join(tokenErr, encodeErr, err); err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + string(token)}, "Content-Type": {mediaType}}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	switch data, err = io.ReadAll(response.Body); {
	case err != nil, response.StatusCode == http.StatusNotFound:
		return nil, err
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, errors.New(string(data))
	}
	return answer, json.Unmarshal(data, &answer)
}

func pathOf(ref sdk.Ref) string {
	path := "/apis/" + ref.APIVersion
	if ref.APIVersion == "v1" {
		path = "/api/v1"
	}
	if ref.Namespace != "" {
		path += "/namespaces/" + ref.Namespace
	}
	plural := strings.ToLower(ref.Kind) + "s"
	if strings.HasSuffix(ref.Kind, "s") {
		plural = strings.ToLower(ref.Kind) + "es"
	}
	return strings.TrimSuffix(path+"/"+plural+"/"+ref.Name, "/")
}

func (c *client) get(ref sdk.Ref) sdk.Object { return c.do(http.MethodGet, pathOf(ref), "", nil) }

// list takes a reference with no name.
func (c *client) list(ref sdk.Ref, labels string) []sdk.Object {
	items := c.do(http.MethodGet, pathOf(ref)+"?labelSelector="+labels, "", nil).Objects("items")
	for _, item := range items {
		item["apiVersion"], item["kind"] = ref.APIVersion, ref.Kind
	}
	return items
}

func (c *client) delete(ref sdk.Ref) {
	c.do(http.MethodDelete, pathOf(ref)+"?propagationPolicy=Background", "", nil)
}

// patch merges a change into an object, or into its "/status", unless it has it already.
func (c *client) patch(live sdk.Object, subresource string, change sdk.Object) {
	changed := live.Clone()
	if live == nil {
		return
	}
	if changed.Merge(change); encode(changed) != encode(live) {
		c.do(http.MethodPatch, pathOf(live.Ref())+subresource+"?fieldValidation=Strict", string(sdk.MergePatch), change)
	}
}

// ensure keeps an object as an operator keeps what it owns: a direct edit is
// reverted. It returns the live object.
func (c *client) ensure(wanted sdk.Object) sdk.Object {
	path := pathOf(wanted.Ref())
	mark := func(live sdk.Object) string {
		return fmt.Sprint(encode(wanted), live.Get("metadata", "uid"), live.Get("metadata", "generation"))
	}
	live := c.get(wanted.Ref())
	if live == nil || c.kept[path] != mark(live) {
		live = c.write(wanted, live)
		c.kept[path] = mark(live)
	}
	return live
}

func (c *client) write(wanted, live sdk.Object) sdk.Object {
	const options = "?fieldManager=standin&fieldValidation=Strict"
	ref := wanted.Ref()
	switch {
	case !c.updates:
		return c.do(http.MethodPatch, pathOf(ref)+options+"&force=true", "application/apply-patch+yaml", wanted)
	case live == nil:
		ref.Name = ""
		return c.do(http.MethodPost, pathOf(ref)+options, "application/json", wanted)
	}
	wanted = wanted.Clone()
	wanted["metadata"] = live["metadata"]
	return c.do(http.MethodPut, pathOf(ref)+options, "application/json", wanted)
}

func encode(value any) string {
	text, _ := json.Marshal(value) // plain data
	return string(text)
}

// object reads one object from YAML with fmt's verbs.
func object(format string, args ...any) sdk.Object {
	return manifest.MustParse("standin", fmt.Appendf(nil, format, args...))[0]
}
