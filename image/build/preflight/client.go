package preflight

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"github.com/hashicorp/go-hclog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/ready"
	"keelson.dev/keelson/host/services/kube/sets"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

const manager = "keelson"

// client sends objects through the code that a device sends them with. Its
// methods return the server's refusal, which is nil if there is none.
type client struct {
	conn       *api.Conn
	hub        *watch.Hub
	reconciler *sets.Reconciler
}

func connect(from *rest.Config) (client, error) {
	config := rest.CopyConfig(from)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{next} })
	conn, err := api.Connect(config)
	if err != nil {
		return client{}, err
	}
	return client{conn, watch.NewHub(conn), sets.NewReconciler(hclog.NewNullLogger(), ready.Local{})}, nil
}

// dryRun applies an object, and stores nothing.
func (c client) dryRun(ctx context.Context, object sdk.Object) (*metav1.Status, error) {
	return refusalOf(ctx, func(ctx context.Context) error {
		set := sets.Set{Name: "preflight", Manager: manager, Objects: []sdk.Object{object}}
		changes, err := c.reconciler.Diff(ctx, c.hub, set)
		if err == nil && len(changes) > 0 && changes[0].Action == sets.Refuse {
			return sdk.Permanent(errors.New(changes[0].Reason))
		}
		return err
	})
}

// store makes an object, unless it is there.
func (c client) store(ctx context.Context, object sdk.Object) (*metav1.Status, error) {
	object = object.Clone()
	metadata := sdk.Object{}
	for _, key := range []string{"name", "namespace", "labels", "annotations"} {
		metadata[key] = object.Get("metadata", key)
	}
	object.Merge(sdk.Object{"status": nil, "metadata": nil})
	object.Merge(sdk.Object{"metadata": metadata})
	return refusalOf(ctx, func(ctx context.Context) error {
		if _, err := c.conn.Create(ctx, object, api.Write{Manager: manager}); !errors.Is(err, sdk.ErrConflict) {
			return err
		}
		return nil
	})
}

// overloaded is what a server says that has not looked at the object.
var overloaded = regexp.MustCompile(`(?i)timed out|time ?out:|deadline exceeded|context canceled|connection error`)

func refusalOf(ctx context.Context, send func(context.Context) error) (*metav1.Status, error) {
	var status metav1.Status
	err := send(context.WithValue(ctx, statusKey{}, &status))
	switch {
	case err == nil:
		return nil, nil
	case status.Code == 0 && errors.Is(err, sdk.ErrPermanent):
		return &metav1.Status{Message: err.Error()}, nil
	case status.Code == 0, status.Code == http.StatusTooManyRequests, status.Code > http.StatusInternalServerError,
		status.Code == http.StatusInternalServerError && overloaded.MatchString(status.Message):
		return nil, fmt.Errorf("the API server gave no answer: %w", err)
	}
	return &status, nil
}

type statusKey struct{}

// recorder keeps the answer to a call's last write. The device's errors leave
// out the fields of a Secret's refusal, which are needed to find its line.
type recorder struct{ next http.RoundTripper }

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	status, wanted := request.Context().Value(statusKey{}).(*metav1.Status)
	if !wanted || request.Method == http.MethodGet {
		return response, err
	}
	if *status = (metav1.Status{}); err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	_ = json.Unmarshal(body, status) // any other body is no answer
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func (r recorder) WrappedRoundTripper() http.RoundTripper { return r.next }
