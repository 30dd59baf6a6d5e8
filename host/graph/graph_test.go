package graph_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/sdk"
)

type component = sdk.Component

func list(names ...string) []string { return names }

func spine() graph.Description {
	return graph.Description{Plugin: "engine", Core: true, Components: []component{
		{Name: "containerd", Provides: list(sdk.Runtime)},
		{Name: "kubelet", Needs: list(sdk.Runtime)},
		{Name: "api", Provides: list(sdk.KubernetesAPI), Needs: list("kubelet")},
		{Name: "dns", Provides: list(sdk.ClusterDNS), Needs: list(sdk.KubernetesAPI)},
	}}
}

func withVendor(components ...component) *graph.Graph {
	return graph.Build([]graph.Description{spine(), {Plugin: "vendor", Components: components}}, sdk.ControlPlane)
}

// edges lists a node's targets, soft ones with a question mark.
func edges(g *graph.Graph, name string) string {
	var targets []string
	for _, edge := range g.Node(name).Edges {
		if edge.Soft {
			edge.On += "?"
		}
		targets = append(targets, edge.On)
	}
	slices.Sort(targets)
	return strings.Join(targets, " ")
}

func faults(g *graph.Graph) map[string]string {
	faults := map[string]string{}
	for _, node := range g.Nodes {
		if node.Fault != "" {
			faults[node.Name] = node.Fault
		}
	}
	return faults
}

func TestAnAddOnComesAfterTheAPIAndIsNotOnTheWayToDNS(t *testing.T) {
	g := withVendor(
		component{Name: "static-pod", Needs: list("kubelet")},
		component{Name: "network", Needs: list(sdk.KubernetesAPI), Before: list("dns")},
		component{Name: "optional-network", Needs: list(sdk.KubernetesAPI), Before: list("dns"), BestEffort: true},
		component{Name: "storage", Needs: list("network")},
		component{Name: "vms", Needs: list(sdk.ClusterDNS)},
	)
	var got []string
	for _, node := range g.Nodes {
		if g.IsAddOn(node) {
			got = append(got, node.Name)
		}
	}
	if diff := cmp.Diff(list("storage", "vms"), got); diff != "" {
		t.Error(diff)
	}
}

func TestTheSpineIsWhatDNSNeedsAndThenTheRestOfTheCore(t *testing.T) {
	engine := spine()
	engine.Components = slices.Insert(engine.Components, 0, component{Name: "a-policy", Needs: list(sdk.KubernetesAPI)})
	g := graph.Build([]graph.Description{engine, {Plugin: "vendor", Components: []component{
		{Name: "network", Needs: list(sdk.KubernetesAPI), Before: list("dns")},
		{Name: "storage", Needs: list("network")},
	}}}, sdk.ControlPlane)
	var got []string
	for _, node := range g.Spine() {
		got = append(got, node.Name)
	}
	if diff := cmp.Diff(list("containerd", "kubelet", "api", "network", "dns", "a-policy"), got); diff != "" {
		t.Error(diff)
	}
}

func TestDeclaredEdges(t *testing.T) {
	g := withVendor(
		component{Name: "driver", Before: list("kubelet", "absent")},
		component{Name: "tuner", Before: list("kubelet"), BestEffort: true},
		component{Name: "app", After: list("tuner", "absent", "gpu"), Images: list("app:1"), Objects: []sdk.Object{}},
		component{Name: "gpu", NotApplicable: "no GPU", Before: list("kubelet")},
	)
	for name, want := range map[string]string{"kubelet": "containerd driver tuner?", "app": "api containerd tuner?"} {
		if got := edges(g, name); got != want {
			t.Errorf("%s waits for %q, want %q", name, got, want)
		}
	}
	if got := faults(g); len(got) > 0 {
		t.Errorf("faults: %v", got)
	}
}

func TestNotApplicableSpreadsThroughNeeds(t *testing.T) {
	g := withVendor(
		component{Name: "user", Needs: list("pool")},
		component{Name: "pool", Needs: list("disks")},
		component{Name: "disks", Roles: []sdk.Role{sdk.Worker}},
	)
	got, want := g.Node("user").NotApplicable, "it needs pool, and it needs disks, and this node is a control-plane"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyTheNodeAtFaultIsExcluded(t *testing.T) {
	tests := map[string]struct {
		vendor []component
		want   map[string]string
	}{
		"unknown need": {
			[]component{{Name: "a", Needs: list("cluster-dn")}},
			map[string]string{"a": "it needs cluster-dn, which no enabled plugin provides: did you mean cluster-dns?"},
		},
		"cycle through the spine": {
			[]component{{Name: "a", Needs: list(sdk.KubernetesAPI), Before: list("kubelet")}},
			map[string]string{
				"a": "it closes a cycle: kubelet -> a (a comes before kubelet) -> api (needs kubernetes-api) -> kubelet " +
					"(needs kubelet)",
			},
		},
		"cycle by a second provider": {
			[]component{{Name: "a", Provides: list(sdk.Runtime), Needs: list("kubelet")}},
			map[string]string{"a": "it closes a cycle: kubelet -> a (needs runtime) -> kubelet (needs kubelet)"},
		},
		"needs itself": {
			[]component{{Name: "a", Needs: list("a")}},
			map[string]string{"a": "it closes a cycle: a -> a (needs a)"},
		},
		"name taken": {
			[]component{{Name: "kubelet"}},
			map[string]string{
				"vendor/kubelet": "the name kubelet is taken by plugin engine: rename the component, or disable one of the plugins",
			},
		},
		"bad name": {
			[]component{{Name: "My App"}},
			map[string]string{
				"vendor/unnamed": `"My App" cannot name a component: use at most 63 lower-case letters, digits and dashes`,
			},
		},
		"required needs best-effort": {
			[]component{{Name: "a", Needs: list("b")}, {Name: "b", BestEffort: true}},
			map[string]string{"a": `it is required but needs b, which is best-effort: make both the same, or use "after"`},
		},
		"invalid and in front of the kubelet": {
			[]component{{Name: "a", Invalid: "bad file", Before: list("kubelet")}},
			map[string]string{"a": "bad file"},
		},
		"wrong contribution": {
			[]component{{Name: "a", Contributions: []sdk.Contribution{
				sdk.RuntimeSettings{Handlers: map[string]sdk.RuntimeHandler{"My GPU": {}}}.Contribution(),
			}}},
			map[string]string{
				"a": `its contribution to runtime is wrong: "My GPU" cannot name a runtime handler: use lower-case letters, ` +
					`digits and dashes`,
			},
		},
		"best-effort second provider": {
			[]component{{Name: "a", Provides: list(sdk.Runtime), BestEffort: true}}, map[string]string{},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			g := withVendor(test.vendor...)
			if diff := cmp.Diff(test.want, faults(g)); diff != "" {
				t.Error(diff)
			}
			if got := edges(g, "kubelet"); got != "containerd" {
				t.Errorf("the kubelet waits for %q", got)
			}
		})
	}
}

func TestTheNewcomerLosesWhateverItsNameAndFollowing(t *testing.T) {
	core := spine()
	core.Components = append(core.Components, component{Name: "route", Needs: list(sdk.Runtime), Before: list("kubelet")})
	g := graph.Build([]graph.Description{
		{Plugin: "a", Components: []component{
			{Name: "loop", Needs: list(sdk.KubernetesAPI), Before: list("route")}, {Name: "fan", Needs: list("loop")},
			{Name: "containerd"}, {Name: "store-disks"}, {Name: "cache", BestEffort: true},
		}},
		core,
		{Plugin: "store", Components: []component{{Name: "store-disks"}, {Name: "cache"}}},
	}, sdk.ControlPlane)
	diff := cmp.Diff(list("a/cache", "a/containerd", "a/store-disks", "loop"), slices.Sorted(maps.Keys(faults(g))))
	if diff != "" {
		t.Error(diff)
	}
}

func TestAPluginWithTooManyCyclesIsExcluded(t *testing.T) {
	var tangle []component
	for i := range 100 {
		tangle = append(tangle, component{Name: fmt.Sprint("c", i), Provides: list("all"), Needs: list("all")})
	}
	if got := faults(withVendor(tangle...)); len(got) != len(tangle) || got["kubelet"] != "" {
		t.Errorf("%d faults: %v", len(got), got)
	}
}

func TestTyposInOptionalNamesAreNoticed(t *testing.T) {
	got := withVendor(component{Name: "a", Before: list("kublet"), After: list("storage", "apt")}).Typos()
	diff := cmp.Diff(list("component a names kublet, which is not on this device: did you mean kubelet?"), got)
	if diff != "" {
		t.Error(diff)
	}
}

func TestABrokenPluginAppearsInTheGraph(t *testing.T) {
	g := graph.Build([]graph.Description{
		{Plugin: "a", Fault: "plugin a crashed", BestEffort: true},
		{Plugin: "b", Components: make([]component, graph.MaxComponents+1)},
	}, sdk.Worker)
	want := map[string]string{
		"plugin/a": "plugin a crashed", "plugin/b": "plugin b describes 1001 components; the limit is 1000",
	}
	if diff := cmp.Diff(want, faults(g)); diff != "" {
		t.Error(diff)
	}
	if !g.Node("plugin/a").BestEffort || g.Node("plugin/b").BestEffort {
		t.Error("a broken plugin should be as required as its table says")
	}
}

func TestContributions(t *testing.T) {
	give := func(name, settings string) component {
		return component{Name: name, Contributions: []sdk.Contribution{{To: sdk.Runtime, Settings: []byte(settings)}}}
	}
	absent := give("absent", `{"other":true}`)
	absent.NotApplicable = "no hardware"
	g := withVendor(
		give("a", `{"sans":["x","y"],"env":{"PROXY":"secret1","N":9007199254740993}}`),
		give("b", `{"sans":["y","z"],"env":{"PROXY":"secret1","B":"1"}}`),
		give("c", `{"aaa":1,"env":{"PROXY":"secret2"}}`),
		absent,
	)
	want := `{"env":{"B":"1","N":9007199254740993,"PROXY":"secret1"},"sans":["x","y","z"]}`
	if got := string(g.Contributions(sdk.Runtime)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	wantFaults := map[string]string{
		"c": "its contribution to runtime sets env.PROXY to another value than a does: configure both alike, " +
			"or turn one of them off",
	}
	if diff := cmp.Diff(wantFaults, faults(g)); diff != "" {
		t.Error(diff)
	}
}

func TestDependentsLeaveOutMereOrder(t *testing.T) {
	g := withVendor(
		component{Name: "store"},
		component{Name: "db", Needs: list("store")},
		component{Name: "web", Needs: list("db")},
		component{Name: "later", After: list("store")},
	)
	var got []string
	for _, node := range g.Dependents("store") {
		got = append(got, node.Name)
	}
	if diff := cmp.Diff(list("db", "web"), got); diff != "" {
		t.Error(diff)
	}
}

func TestAnyDescriptionsGiveASoundGraph(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		some := func() (names []string) {
			for random.IntN(3) == 0 {
				names = append(names, fmt.Sprint("c", random.IntN(14)))
			}
			return names
		}
		var components []component
		for range 12 {
			components = append(components, component{
				Name: fmt.Sprint("c", random.IntN(14)), Provides: some(), Needs: some(), After: some(), Before: some(),
				BestEffort: random.IntN(4) == 0,
			})
		}
		g := graph.Build([]graph.Description{{Plugin: "p", Components: components}}, sdk.Worker)
		earlier := map[string]*graph.Node{}
		for _, node := range g.Nodes {
			for _, edge := range node.Edges {
				on := earlier[edge.On]
				if on == nil {
					t.Fatalf("seed %d: %s comes before %s, which it waits for", seed, node.Name, edge.On)
				}
				if !node.BestEffort && on.BestEffort && !edge.Soft {
					t.Fatalf("seed %d: the best-effort %s can block %s for ever", seed, on.Name, node.Name)
				}
			}
			earlier[node.Name] = node
		}
		if len(earlier) != len(components) {
			t.Fatalf("seed %d: %d distinct nodes for %d components", seed, len(earlier), len(components))
		}
	}
}
