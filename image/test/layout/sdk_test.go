package layout_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/promise"
)

// TestPromisedSDK skips sdk/private, which promises nothing. `buf breaking` checks the protocol.
func TestPromisedSDK(t *testing.T) {
	var surface []string
	err := filepath.WalkDir("../../../sdk", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{"examples", "internal", "private", "testdata"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, line := range exports(file) {
			surface = append(surface, strings.TrimPrefix(filepath.Dir(path), "../../../")+": "+line)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	promise.Keep(t, "testdata/promised-sdk.txt", surface)
}

func exports(file *ast.File) (lines []string) {
	ast.FileExports(file)
	dropParameterNames(file)
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil {
				lines = append(lines, node.Name.Name+" "+types.ExprString(node.Type))
			} else if receiver := types.ExprString(node.Recv.List[0].Type); ast.IsExported(strings.TrimPrefix(receiver, "*")) {
				lines = append(lines, fmt.Sprintf("(%s).%s %s", receiver, node.Name, types.ExprString(node.Type)))
			}
		case *ast.TypeSpec:
			lines = append(lines, typeLines(node)...)
		case *ast.ValueSpec:
			for _, name := range node.Names {
				lines = append(lines, name.Name)
			}
		default:
			return true
		}
		return false
	})
	return lines
}

func typeLines(spec *ast.TypeSpec) []string {
	var members *ast.FieldList
	kind := types.ExprString(spec.Type)
	switch t := spec.Type.(type) {
	case *ast.StructType:
		kind, members = "struct", t.Fields
	case *ast.InterfaceType:
		kind, members = "interface", t.Methods
	default:
		members = &ast.FieldList{}
	}
	lines := []string{spec.Name.Name + " " + kind}
	for _, member := range members.List {
		if len(member.Names) == 0 {
			lines = append(lines, spec.Name.Name+" embeds "+types.ExprString(member.Type))
		}
		for _, name := range member.Names {
			lines = append(lines, fmt.Sprintf("%s.%s %s", spec.Name, name, types.ExprString(member.Type)))
		}
	}
	return lines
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
