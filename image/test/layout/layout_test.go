// Package layout_test enforces the rules on the source as a whole: which folder may
// import which, what a device's programs link, and what the SDK shows to vendors.
package layout_test

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "keelson.dev/keelson/"

type goPackage struct {
	ImportPath, Dir, Export            string
	Imports, TestImports, XTestImports []string
	Deps, GoFiles                      []string
}

func packages(t *testing.T) []goPackage {
	t.Helper()
	return goList(t, "-tags=e2e", "-json=ImportPath,Imports,TestImports,XTestImports,Deps", module+"...")
}

func goList(t *testing.T, args ...string) []goPackage {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	var all []goPackage
	for decoder := json.NewDecoder(strings.NewReader(string(output))); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		all = append(all, p)
	}
	if !slices.ContainsFunc(all, func(p goPackage) bool { return p.ImportPath == module+"sdk" }) {
		t.Fatalf("go list found %d packages, and not the SDK", len(all))
	}
	return all
}

// area is a package's top folder, or "plugins/NAME". Another module's has none.
func area(importPath string) string {
	path, ours := strings.CutPrefix(importPath, module)
	parts := strings.Split(path, "/")
	switch {
	case !ours:
		return ""
	case parts[0] == "plugins" && len(parts) > 1:
		return parts[0] + "/" + parts[1]
	}
	return parts[0]
}

func mayImport(from, to string) bool {
	if to == "plugins/internal" {
		return strings.HasPrefix(from, "plugins/")
	}
	return to == "" || to == from || to == "sdk" || from == "cmd" || (from == "image" && to == "host")
}

func TestFoldersImportOnlyWhatTheyMay(t *testing.T) {
	for _, p := range packages(t) {
		for _, imported := range slices.Concat(p.Imports, p.TestImports, p.XTestImports) {
			if !mayImport(area(p.ImportPath), area(imported)) {
				t.Errorf("%s imports %s: see the table in docs/architecture.md", p.ImportPath, imported)
			}
		}
	}
}

func TestPluginsStaySmall(t *testing.T) {
	heavy := []string{"k8s.io/", "github.com/containerd/"}
	for _, p := range packages(t) {
		if from := area(p.ImportPath); from != "sdk" && !strings.HasPrefix(from, "plugins/") {
			continue
		}
		for _, dependency := range p.Deps {
			if slices.ContainsFunc(heavy, func(prefix string) bool { return strings.HasPrefix(dependency, prefix) }) {
				t.Errorf("%s links %s: a plugin reaches Kubernetes and containerd through the host", p.ImportPath, dependency)
				break
			}
		}
	}
}

func TestTheBuilderKnowsNoLab(t *testing.T) {
	for _, p := range packages(t) {
		if !strings.HasPrefix(p.ImportPath+"/", module+"image/build/") {
			continue
		}
		for _, dependency := range p.Deps {
			if strings.HasPrefix(dependency+"/", module+"image/lab/") || strings.HasPrefix(dependency, module+"image/test/") {
				t.Errorf("%s links %s: the lab and the tests use the builder, and never the reverse", p.ImportPath, dependency)
			}
		}
	}
}

// isForTests says whether a package is only for tests, or for a workstation.
func isForTests(importPath string) bool {
	within := func(folder string) bool { return strings.HasPrefix(importPath+"/", folder+"/") }
	return slices.ContainsFunc([]string{
		"testing", "net/http/httptest", "google.golang.org/grpc/test",
		module + "image", module + "host/hosttest", module + "sdk/plugintest", module + "sdk/examples",
	}, within)
}

func TestADevicesProgramsLinkNothingForTests(t *testing.T) {
	// go-plugin has its test helpers in its main package. Nothing calls them, so the linker drops them.
	const unavoidable = "github.com/hashicorp/go-plugin imports testing"
	for _, p := range goList(t, "-deps", "-json=ImportPath,Imports",
		module+"cmd/keelson", module+"cmd/keelson-plugins", module+"cmd/keelson-agent") {
		for _, imported := range p.Imports {
			if edge := p.ImportPath + " imports " + imported; isForTests(imported) && edge != unavoidable {
				t.Errorf("%s, and so a device would carry code that is only for tests", edge)
			}
		}
	}
}
