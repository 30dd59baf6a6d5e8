package layout_test

import (
	"cmp"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/promise"
)

// stored is something that outlives the release that wrote it. A constant names
// its key, file or annotation, unless the place is given in words. Without a Go
// type, it is text or a list of texts. A type of another listed package is "FOLDER.Name".
type stored struct{ constant, words, goType string }

func storedByPackage() map[string][]stored {
	return map[string][]stored{
		"host/cluster/disruption": {{constant: "intentKey", goType: "intent"}},
		"host/cluster/nodelabels": {{words: "node labels", goType: "owned"}},
		"host/cluster/scope":      {{constant: "requestsAnnotation", goType: "requests"}, {constant: "overruledAnnotation"}},
		"host/config":             {{words: "snapshot", goType: "snapshot"}},
		"host/config/reload":      {{constant: "lastGoodKey"}},
		"host/config/usb":         {{constant: "takenKey"}},
		"host/operator/boots":     {{constant: "stateKey", goType: "Boot"}},
		"host/operator/engine":    {{constant: "stateKey", goType: "stopState"}},
		"host/operator/overrides": {{constant: "stateKey", goType: "entries"}},
		"host/services/kube/sets": {{words: "inventory", goType: "entry"}},
		"host/services/state":     {{words: "value", goType: "envelope"}},
		"host/upgrades/baseline":  {{words: "baseline", goType: "History"}},
		"host/upgrades/trial":     {{constant: "baselineKey"}},

		"plugins/assets": {{constant: "stateFile", goType: "clusterState"}},
		"plugins/backup": {
			{constant: "stateFile", goType: "state"}, {constant: "replacementsFile", goType: "replacement"},
			{constant: "locksFile", goType: "seenLocks"}, {constant: "partTag"}, {constant: "numberTag"},
			{constant: "writerTag"}, {constant: "clusterTag"}, {constant: "foldersTag"}, {constant: "membersTag"},
			{constant: "addressTag"}, {constant: "hardwareTag"}, {constant: "mountTag"}, {constant: "changingTag"},
			{constant: "foldersPart"}, {constant: "pausedPart"}, {constant: "headPart"}, {constant: "snapshotName"},
		},
		"plugins/channel": {
			{constant: "acceptedKey", goType: "sdk/private/channel.Copy"}, {constant: "standingKey", goType: "standing"},
			{constant: "standingAnnotation"}, {constant: "decisionKey", goType: "decision"}, {constant: "decisionMap"},
			{constant: "rolloutName"}, {constant: "termsAnnotation"}, {constant: "pausedAnnotation"},
		},
		"plugins/disks": {
			{constant: "recordsKey", goType: "record"}, {words: "data disk's note", goType: "note"}, {constant: "labelPrefix"},
		},
		"plugins/failover": {{constant: "annotation", goType: "entry"}, {constant: "markTaint"}, {constant: "taintPrefix"}},
		"plugins/failover/fence": {
			{constant: "KeyFile"}, {constant: "SettingsFile", goType: "Settings"}, {constant: "ReportFile", goType: "Report"},
			{constant: "waiversFile", goType: "plugins/failover/protocol.PromiseID"},
		},
		"plugins/failover/protocol":     {{words: "failover message", goType: "Message"}},
		"plugins/firewall":              {{constant: "nodesKey", goType: "nodes"}, {constant: "originKey"}},
		"plugins/internal/election":     {{constant: "leadersKey", goType: "leaders"}},
		"plugins/internal/factoryreset": {{constant: "deviceDataFile"}},
		"plugins/internal/jointoken": {
			{constant: "sealedKey", goType: "sdk/private/bootstrap.Authorities"},
			{constant: "tokenEndKey"}, {constant: "siteTokenFinalizer"},
		},
		"plugins/internal/luks": {
			{words: "LUKS2 token", goType: "Token"}, {constant: "KeyFile"}, {constant: "ResetNoteFile"},
			{constant: "resetToken"}, {constant: "escrowID"},
		},
		"plugins/internal/nodestate": {{words: "change", goType: "Change"}},
		"plugins/internal/sitefiles": {{words: "site files annotation", goType: "entry"}},
		"plugins/internal/snapshots": {
			{words: "snapshot history", goType: "History"}, {constant: "deviceKeyFile"}, {constant: "savedKeyFile"},
		},
		"plugins/k3s": {{constant: "joinStateFile", goType: "joinState"}},
		"plugins/kubeadm": {
			{constant: "joinStateFile", goType: "joinState"}, {constant: "renderedFile", goType: "rendered"},
			{constant: "podStateKey", goType: "podState"}, {constant: "clusterSettingsKey"}, {constant: "triedKey"},
			{constant: "backupDir"}, {constant: "joinedWithAnnotation"},
			{constant: "exposureKey", goType: "exposure"}, {constant: "signedWorkersKey"}, {constant: "servingAnnotation"},
			{constant: "encryptionFile"}, {constant: "purgedFile"}, {constant: "secretsAnnotation"}, {constant: "nextFile"},
			{constant: "rotationMap", goType: "rotation"}, {constant: "rotationAnnotation", goType: "progress"},
			{constant: "rotationKeyFile", goType: "rotationKey"},
		},
		"plugins/kubevip": {{constant: "placedKey", goType: "placed"}, {constant: "tokenFile", goType: "token"}},
		"plugins/localstorage": {
			{constant: "reportAnnotation", goType: "report"}, {constant: "adoptedPrefix"}, {constant: "provisionerName"},
			{constant: "className"}, {constant: "partialPrefix"},
		},
		"plugins/manifests": {
			{constant: "localFile", goType: "records"}, {constant: "recordsName"},
			{constant: "unfinishedFile", goType: "unfinished"},
		},
		"plugins/network": {{constant: "recordKey", goType: "record"}},
		"plugins/node": {
			{constant: "nameKey", goType: "keptName"}, {constant: "managedAnnotation", goType: "managed"},
			{constant: "podRangeKey"}, {constant: "lastTimeKey"}, {constant: "staleAddressesKey"}, {constant: "enforcingKey"},
		},
		"plugins/report":   {{constant: "backlogFile", goType: "sdk/private/fleetreport.Stamped"}},
		"plugins/timesync": {{constant: "nodesKey"}},
		"plugins/upgrade":  {{constant: "stateKey", goType: "state"}},

		"sdk/private/appbundle": {
			{words: "app manifest", goType: "Manifest"}, {words: "app contents", goType: "Contents"},
			{constant: "KeysFile", goType: "Key"},
		},
		"sdk/private/bootstrap":    {{constant: "plannedPrefix"}},
		"sdk/private/channel":      {{words: "channel offer", goType: "Offer"}},
		"sdk/private/fleetreport":  nil,
		"sdk/private/controlplane": {{words: "cluster settings", goType: "ClusterSettings"}},
		"sdk/private/podsecurity":  {{constant: "sharedLabel"}, {constant: "grantPrefix"}},
		"sdk/upgrade/artifact":     {{words: "manifest", goType: "Manifest"}},
	}
}

// TestPromisedStorage reads the source, since few of these types are exported. The list names no Go
// package, so that moving code does not change it.
func TestPromisedStorage(t *testing.T) {
	all := storedByPackage()
	var surface []string
	declared := scopes(t, slices.Collect(maps.Keys(all)))
	for dir := range all {
		find := func(name string) types.Object {
			found := declared[dir].Lookup(name)
			if other, name, elsewhere := strings.Cut(name, "."); elsewhere {
				found = declared[other].Lookup(name)
			}
			if found == nil {
				t.Fatalf("%s has no %s: if it has a new name, give that in storedByPackage", dir, name)
			}
			return found
		}
		for _, s := range all[dir] {
			place := s.words
			if s.constant != "" {
				place += find(s.constant).(*types.Const).Val().ExactString()
			}
			surface = append(surface, place)
			if s.goType != "" {
				surface = append(surface, encoded(place+" ", find(s.goType).Type())...)
			}
		}
	}
	promise.Keep(t, "testdata/promised-stored.txt", surface)
}

// scopes has the declarations of the packages in some folders.
func scopes(t *testing.T, dirs []string) map[string]*types.Scope {
	args := []string{"-export", "-deps", "-json=ImportPath,Dir,GoFiles,Export"}
	for _, dir := range dirs {
		args = append(args, module+dir)
	}
	listed, files := map[string]goPackage{}, token.NewFileSet()
	for _, p := range goList(t, args...) {
		listed[p.ImportPath] = p
	}
	checker := types.Config{IgnoreFuncBodies: true}
	checker.Importer = importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(listed[path].Export)
	})
	found := map[string]*types.Scope{}
	for _, dir := range dirs {
		p := listed[module+dir]
		var parsed []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			parsed = append(parsed, file)
		}
		checked, err := checker.Check(p.ImportPath, files, parsed, nil)
		if err != nil {
			t.Fatal(err)
		}
		found[dir] = checked.Scope()
	}
	return found
}

// encoded lists the members of a type's JSON, with their kinds and choices.
func encoded(path string, t types.Type) (lines []string) {
	for _, method := range []string{"MarshalJSON", "MarshalText"} {
		if own, _, _ := types.LookupFieldOrMethod(t, true, nil, method); own != nil {
			return []string{path + " " + types.TypeString(t, foreignPackage)}
		}
	}
	switch kind := t.Underlying().(type) {
	case *types.Pointer:
		return encoded(path, kind.Elem())
	case *types.Slice:
		return encoded(path+"[]", kind.Elem())
	case *types.Map:
		return encoded(path+".*", kind.Elem())
	case *types.Struct:
		for i := range kind.NumFields() {
			field := kind.Field(i)
			switch name, _, _ := strings.Cut(reflect.StructTag(kind.Tag(i)).Get("json"), ","); {
			case field.Embedded() && name == "":
				lines = append(lines, encoded(path, field.Type())...)
			case field.Exported() && name != "-":
				lines = append(lines, encoded(path+"."+cmp.Or(name, field.Name()), field.Type())...)
			}
		}
		return lines
	}
	return append(choices(path, t), path+" "+t.Underlying().String())
}

// choices lists the constants of one of our own types.
func choices(path string, t types.Type) (lines []string) {
	named, ok := t.(*types.Named)
	if !ok || area(named.Obj().Pkg().Path()) == "" {
		return nil
	}
	scope := named.Obj().Pkg().Scope()
	for _, name := range scope.Names() {
		if choice, ok := scope.Lookup(name).(*types.Const); ok && types.Identical(choice.Type(), t) {
			lines = append(lines, path+" = "+choice.Val().ExactString())
		}
	}
	return lines
}

// foreignPackage qualifies only other modules' types, so that ours may move.
func foreignPackage(p *types.Package) string {
	if area(p.Path()) != "" {
		return ""
	}
	return p.Name()
}
