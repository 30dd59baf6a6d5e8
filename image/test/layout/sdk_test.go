package layout_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/promise"
)

// sdkLayers lists the SDK's packages from the bottom up. A package imports only from its own layer
// and those below. A package that is not listed is in the layer of its parent folder, if that is.
var sdkLayers = [][]string{
	// Utilities, which know nothing of plugins.
	{"private", "private/durable", "private/release", "private/retry", "private/settings", "private/textfile",
		"private/tomlfile", "private/wire/pluginpb", "private/wire/trim", "private/errkind", "private/wellknown",
		"private/volume", "private/agekey", "private/blank", "private/bootargs"},
	// The contract: package sdk itself.
	{"."},
	// What carries the contract out, and small helpers that use its types.
	{"private/wire", "private/lifecycle", "private/download", "private/fileset", "private/kubeobject", "private/builtin"},
	// What a vendor builds a plugin with.
	{"serve", "manifest", "liveness", "cni", "addon", "upgrade"},
	// What the host, the image builder and Keelson's own plugins know of a cluster.
	{"private/podsecurity", "private/bootstrap", "private/controlplane", "private/assetdir", "private/k3srelease",
		"private/appbundle", "private/channel", "private/fleetreport"},
	// What a vendor tests a plugin with.
	{"plugintest", "addon/addontest", "private/wire/loopback"},
	{"examples"},
}

// inSDK returns a package's folder below sdk, which is "." for package sdk.
func inSDK(importPath string) (dir string, ok bool) {
	dir, ok = strings.CutPrefix(importPath+"/", module+"sdk/")
	return path.Clean(dir), ok
}

// layerOf returns -1 for a package that has none.
func layerOf(dir string) int {
	layer := slices.IndexFunc(sdkLayers, func(layer []string) bool { return slices.Contains(layer, dir) })
	if parent := path.Dir(dir); layer < 0 && parent != "." && parent != "private" {
		return layerOf(parent)
	}
	return layer
}

func isPrivate(importPath string) bool {
	folders := strings.Split(importPath, "/")
	return area(importPath) != "" && (slices.Contains(folders, "private") || slices.Contains(folders, "internal"))
}

func TestSDKImportsRunOneWay(t *testing.T) {
	for _, p := range goList(t, "-json=ImportPath,Imports", module+"sdk/...") {
		from, _ := inSDK(p.ImportPath)
		if layerOf(from) < 0 {
			t.Errorf("%s is in no layer: add it to sdkLayers", p.ImportPath)
			continue
		}
		for _, imported := range p.Imports {
			if to, ok := inSDK(imported); ok && layerOf(to) > layerOf(from) {
				t.Errorf("%s imports %s, which is above it in sdkLayers", p.ImportPath, imported)
			}
			if strings.HasPrefix(from, "examples/") && isPrivate(imported) {
				t.Errorf("%s imports %s, which a vendor must not", p.ImportPath, imported)
			}
		}
	}
}

func TestEveryPublicSDKNameIsDocumented(t *testing.T) {
	documented := map[string]bool{}
	for _, file := range publicFiles(t) {
		documented[file.dir] = documented[file.dir] || file.Doc != nil
		for _, e := range file.exports() {
			if !e.documented {
				t.Errorf("%s: %s has no doc comment", file.path, e.name)
			}
		}
	}
	for dir, ok := range documented {
		if !ok {
			t.Errorf("package %s has no doc comment", dir)
		}
	}
}

func TestNoPublicSignatureHasAPrivateType(t *testing.T) {
	for _, file := range publicFiles(t) {
		private := file.privateImports()
		for _, e := range file.exports() {
			if e.signature == nil {
				continue
			}
			for node := range ast.Preorder(e.signature) {
				if selector, ok := node.(*ast.SelectorExpr); ok && private[types.ExprString(selector.X)] {
					t.Errorf("%s: %s exposes %s, which a vendor must not import", file.path, e.name, types.ExprString(selector))
				}
			}
		}
	}
}

// TestPromisedSDK covers the names that the docs show, and what using them takes. Other exported
// names may still change. `buf breaking` checks the protocol.
func TestPromisedSDK(t *testing.T) {
	var surface []string
	for _, file := range publicFiles(t) {
		surface = append(surface, file.dir+": package")
		for _, e := range file.exports() {
			surface = append(surface, file.dir+": "+e.String())
		}
	}
	promise.Contains(t, "testdata/promised-sdk.txt", surface)
}

// publicFile is a source file of a package that vendors may import, with only its exported names.
type publicFile struct {
	*ast.File
	// dir and path are relative to the module.
	dir, path string
}

func publicFiles(t *testing.T) (files []publicFile) {
	t.Helper()
	for _, p := range goList(t, "-json=ImportPath,Dir,GoFiles", module+"sdk/...") {
		dir := strings.TrimPrefix(p.ImportPath, module)
		if isPrivate(p.ImportPath) || strings.HasPrefix(dir, "sdk/examples/") {
			continue
		}
		for _, name := range p.GoFiles {
			const mode = parser.ParseComments | parser.SkipObjectResolution
			file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(p.Dir, name), nil, mode)
			if err != nil {
				t.Fatal(err)
			}
			ast.FileExports(file)
			dropParameterNames(file)
			files = append(files, publicFile{File: file, dir: dir, path: dir + "/" + name})
		}
	}
	return files
}

// privateImports returns the names by which the file knows private packages.
func (f publicFile) privateImports() map[string]bool {
	names := map[string]bool{}
	for _, spec := range f.Imports {
		importPath, _ := strconv.Unquote(spec.Path.Value) // it has parsed
		name := path.Base(importPath)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		names[name] = isPrivate(importPath)
	}
	return names
}

// export is an exported name: "Ready", "Status.Message" or "(*Host).Path".
type export struct {
	name string
	// kind describes a name that has no signature, if anything does: "struct".
	kind       string
	signature  ast.Expr
	documented bool
}

func (e export) String() string {
	if e.signature != nil {
		return e.name + " " + types.ExprString(e.signature)
	}
	return strings.TrimSpace(e.name + " " + e.kind)
}

func (f publicFile) exports() (all []export) {
	for _, declaration := range f.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			name := d.Name.Name
			if d.Recv != nil {
				receiver := types.ExprString(d.Recv.List[0].Type)
				if !ast.IsExported(strings.TrimPrefix(receiver, "*")) {
					continue
				}
				name = fmt.Sprintf("(%s).%s", receiver, name)
			}
			all = append(all, export{name: name, signature: d.Type, documented: d.Doc != nil})
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				all = append(all, specExports(spec, d.Doc != nil)...)
			}
		}
	}
	return all
}

// specExports lets the comment on a group of constants or variables stand for each of them.
func specExports(spec ast.Spec, groupDocumented bool) (all []export) {
	switch s := spec.(type) {
	case *ast.ValueSpec:
		for _, name := range s.Names {
			documented := groupDocumented || s.Doc != nil || s.Comment != nil
			all = append(all, export{name: name.Name, signature: s.Type, documented: documented})
		}
	case *ast.TypeSpec:
		own := export{name: s.Name.Name, documented: groupDocumented || s.Doc != nil}
		switch t := s.Type.(type) {
		case *ast.StructType:
			own.kind, all = "struct", memberExports(own.name, t.Fields)
		case *ast.InterfaceType:
			own.kind, all = "interface", memberExports(own.name, t.Methods)
		default:
			own.signature = s.Type
		}
		all = append(all, own)
	}
	return all
}

func memberExports(owner string, members *ast.FieldList) (all []export) {
	for _, member := range members.List {
		if len(member.Names) == 0 { // an embedded type has its own comment
			all = append(all, export{name: owner + " embeds", signature: member.Type, documented: true})
		}
		for _, name := range member.Names {
			documented := member.Doc != nil || member.Comment != nil
			all = append(all, export{name: owner + "." + name.Name, signature: member.Type, documented: documented})
		}
	}
	return all
}

// dropParameterNames leaves of each signature what a caller depends on.
func dropParameterNames(file *ast.File) {
	unnamed := func(list *ast.FieldList) *ast.FieldList {
		if list == nil {
			return nil
		}
		bare := &ast.FieldList{}
		for _, field := range list.List {
			bare.List = append(bare.List, slices.Repeat([]*ast.Field{{Type: field.Type}}, max(1, len(field.Names)))...)
		}
		return bare
	}
	ast.Inspect(file, func(node ast.Node) bool {
		if signature, ok := node.(*ast.FuncType); ok {
			signature.Params, signature.Results = unnamed(signature.Params), unnamed(signature.Results)
		}
		return true
	})
}
