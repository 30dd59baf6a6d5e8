package skew

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/plugins/internal/plan/plantest"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// steppingWorker has run kubelet 1.34, and has booted an image with 1.34 to 1.37.
type steppingWorker struct {
	*memhost.Device
	t         *testing.T
	component sdk.Component
	// broken is the minor version of a kubelet that does not start.
	broken string
}

func newSteppingWorker(t *testing.T, broken string) *steppingWorker {
	w := &steppingWorker{
		Device: memhost.New(t.TempDir()), t: t,
		component: WorkerVersion(addon.Version{Major: 1, Minor: 37, Patch: 2}), broken: broken,
	}
	var err error
	for _, version := range []string{"1.34.3", "1.35.4", "1.36.3", "1.37.2"} {
		err = errors.Join(err, os.MkdirAll(w.Host().Path(controlplane.StepsDir+"/"+version), 0o755))
	}
	if err := errors.Join(err, PinKubelet(w.Host(), addon.Version{})); err != nil {
		t.Fatal(err)
	}
	return w
}

func (w *steppingWorker) setAPI(version string) {
	w.Kube.Handle("/version", func(sdk.Request) ([]byte, error) {
		return fmt.Appendf(nil, `{"gitVersion":"v%s"}`, version), nil
	})
}

// apply plays the kubelet meanwhile, and returns those that were started.
func (w *steppingWorker) apply() (started string, err error) {
	done := make(chan error)
	go func() { done <- w.component.Apply(w.t.Context(), w.Host()) }()
	for {
		select {
		case err := <-done:
			return strings.TrimSpace(started), err
		case <-time.After(time.Second):
		}
		text, _ := os.ReadFile(w.Host().Path(controlplane.TriedKubeletFile))
		minor := strings.TrimSpace(string(text))
		if !strings.HasSuffix(started, minor) {
			started += " " + minor
		}
		if minor != "" && minor != w.broken {
			w.Kube.Put(kubeobject.New("v1", "Node", "", "node-1", sdk.Object{"status": sdk.Object{
				"nodeInfo":   sdk.Object{"kubeletVersion": "v" + minor + ".0"},
				"conditions": []sdk.Object{{"type": "Ready", "status": "True"}},
			}}))
		}
	}
}

func (w *steppingWorker) want(started, version, warning string) {
	w.t.Helper()
	got, applyErr := w.apply()
	status, err := plantest.Check(w.t, w.Device, w.component.Check)
	if err := errors.Join(applyErr, err); err != nil || got != started ||
		!status.Ready || status.Outputs[sdk.OutputVersion] != version ||
		status.Outputs[wellknown.OutputSkewed] != "" || !strings.Contains(fmt.Sprint(status.Warnings), warning) {
		w.t.Fatalf("want %q to start, %s and %q; got %q, %+v and %v", started, version, warning, got, status, err)
	}
}

func (w *steppingWorker) setPeer(version, ready string) {
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		pod := kubeobject.New("v1", "Pod", kubeobject.SystemNamespace, name+"-c", sdk.Object{
			"spec":   sdk.Object{"nodeName": "c", "containers": []sdk.Object{{"name": name, "image": name + ":v" + version}}},
			"status": sdk.Object{"conditions": []sdk.Object{{"type": "Ready", "status": ready}}},
		})
		pod.Set("control-plane", "metadata", "labels", "tier")
		w.Kube.Put(pod)
	}
}

func TestAWorkersKubeletFollowsTheOldestAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newSteppingWorker(t, "")
		w.setAPI("1.34.3")
		w.want("", "1.34.3", "while the API server runs 1.34.3")
		w.setAPI("1.36.3")
		w.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
		w.want("", "1.34.3", "until this slot is committed")
		w.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
		w.setPeer("1.35.4", "False")
		w.want("", "1.34.3", "node c runs 1.35.4 and its control plane is not ready")
		w.setPeer("1.35.4", "True")
		w.want("1.35", "1.35.4", "while node c runs 1.35.4")
		w.setAPI("1.37.2")
		w.setPeer("1.37.2", "True")
		w.want("1.36 1.37", "1.37.2", "[]")
	})
}

func TestAKubeletThatDoesNotStartGivesWayToTheOneBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newSteppingWorker(t, "1.36")
		w.setAPI("1.37.2")
		for _, restarts := range []int{3, 0} {
			_, err := w.apply()
			if !errors.Is(err, sdk.ErrPermanent) ||
				!strings.Contains(err.Error(), "kubelet 1.36.3 did not report its Node ready in 5m0s, and 1.35.4 runs again") {
				t.Fatalf("got %v", err)
			}
			tried, _ := store.Exists(w.Host(), controlplane.TriedKubeletFile)
			pinned, _ := pinnedKubelet(w.Host())
			if writes := w.Writes(); tried || pinned.Minor != 35 ||
				strings.Count(fmt.Sprint(writes), "restart kubelet") != restarts {
				t.Fatalf("it runs %s, still tries another: %t, and did %q", pinned, tried, writes)
			}
		}
	})
}
