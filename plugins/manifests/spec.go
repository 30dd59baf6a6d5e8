package manifests

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

const specName = "component.toml"

// spec is a folder's component.toml.
type spec struct {
	Version        string                `toml:"version" doc:"The app's version in the OS image, which decides between that and a bundle. Without it, any bundle counts as newer."`
	Rollback       bool                  `toml:"rollback" doc:"Whether an earlier version may follow this one. Set it to false in a version whose changes cannot be undone. By default, true."`
	Settle         time.Duration         `toml:"settle" doc:"How long a new version must stay ready before it becomes the one to go back to. By default, 30s."`
	Namespace      string                `toml:"namespace" doc:"The namespace of the objects that name none, as with \"kubectl apply -n\"."`
	Needs          []string              `toml:"needs" doc:"Components or capabilities that must be ready first."`
	After          []string              `toml:"after" doc:"Like needs, but a name that the device does not have is ignored."`
	Before         []string              `toml:"before" doc:"Components or capabilities that must wait for this one."`
	Provides       []string              `toml:"provides" doc:"Capabilities that other components may name, such as \"storage\"."`
	Required       bool                  `toml:"required" doc:"Whether the device waits for this component before it is ready. By default, true."`
	Roles          []sdk.Role            `toml:"roles" enum:"control-plane,worker,witness" doc:"The roles of the nodes that have this component. By default, all."`
	Stall          time.Duration         `toml:"stall" doc:"How long the component may make no progress before it is retried."`
	Ceiling        time.Duration         `toml:"ceiling" doc:"How long one attempt may take in all, even with progress, before it is retried."`
	Images         []string              `toml:"images" doc:"Images to import first that no pod spec names, such as those that an operator starts."`
	Modules        []string              `toml:"modules" doc:"Kernel modules to load."`
	Services       []string              `toml:"services" doc:"Services of the init system to keep running."`
	WaitForNetwork *bool                 `toml:"wait_for_network" doc:"Whether to wait for the pod network. By default, true if the folder has pods that use it, unless the pod network itself waits for this folder."`
	Ready          []readiness           `toml:"ready" doc:"More conditions to wait for."`
	Requires       requirements          `toml:"requires" doc:"What \"keelson doctor\" checks for this component."`
	Values         map[string]valueSpec  `toml:"values" doc:"Values that each site fills in, by name."`
	Secrets        map[string]secretSpec `toml:"secrets" doc:"Secrets that are generated once per cluster, by name."`
	manifest.Overrides
}

func defaultSpec() spec { return spec{Required: true, Rollback: true, Settle: 30 * time.Second} }

// requirements is the [requires] table.
type requirements struct {
	Programs      []string `toml:"programs" doc:"Programs that the OS image must have. \"a|b\" accepts either."`
	KernelOptions []string `toml:"kernel_options" doc:"Options that the kernel must have."`
	Writable      []string `toml:"writable" doc:"Paths that must be writable."`
	Disabled      []string `toml:"disabled" doc:"Services that the init system must not start by itself."`
}

func (s spec) component(name string) sdk.Component {
	return sdk.Component{
		Name: name, Provides: s.Provides, Needs: s.Needs, After: s.After, Before: s.Before,
		Roles: s.Roles, BestEffort: !s.Required, Stall: s.Stall, Ceiling: s.Ceiling,
		Modules: s.Modules, Services: s.Services,
		Requires: sdk.Requirements{
			Programs: s.Requires.Programs, KernelOptions: s.Requires.KernelOptions, Writable: s.Requires.Writable,
			Disabled: s.Requires.Disabled,
		},
	}
}

// Validate checks what can be checked without the manifests.
func (s spec) Validate() error {
	var problems sdk.Problems
	each := func(key string, values []string, invalid func(string) bool, want string) {
		for i, value := range values {
			if invalid(value) {
				problems.Add(fmt.Sprintf("%s.%d", key, i), "%q is not the name of %s", value, want)
			}
		}
	}
	each("needs", s.Needs, isInvalidName, "a component or capability")
	each("after", s.After, isInvalidName, "a component or capability")
	each("before", s.Before, isInvalidName, "a component or capability")
	each("provides", s.Provides, isInvalidName, "a capability")
	each("images", s.Images, isNotWord, "an image")
	each("modules", s.Modules, isNotWord, "a kernel module")
	each("services", s.Services, isNotWord, "a service")
	if s.Namespace != "" && !validName.MatchString(s.Namespace) {
		problems.Add("namespace", "%q is not the name of a namespace; use lower-case letters, digits and dashes", s.Namespace)
	}
	if err := appbundle.CheckVersion(s.Version); s.Version != "" && err != nil {
		problems.Add("version", "%v", err)
	}
	s.validateDeclarations(&problems)
	if s.Ceiling > 0 && s.Stall > s.Ceiling {
		problems.Add("stall", "%s is longer than the ceiling of %s", s.Stall, s.Ceiling)
	}
	return problems.Err()
}

// isInvalidName allows dots, since a capability may be an API group.
func isInvalidName(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "."), func(part string) bool { return !validName.MatchString(part) })
}

func isNotWord(text string) bool {
	return text == "" || text[0] == '-' || strings.ContainsAny(text, " \t\n,")
}

// specFile is a spec and where it came from.
type specFile struct {
	spec
	// file is nil if the folder has no component.toml.
	file *tomlfile.File
}

// readSpec returns, with an error, as much as could be read.
func readSpec(setup *sdk.Setup, dir string) (specFile, error) {
	declared := specFile{spec: defaultSpec()}
	name, err := findSpec(setup, dir)
	if name == "" {
		return declared, err
	}
	data, err := textfile.Read(os.DirFS(setup.Path(dir)), name, path.Join(dir, name), tomlfile.MaxSize)
	if err != nil {
		return declared, err
	}
	if declared.file, err = tomlfile.Parse(path.Join(dir, name), data); err != nil {
		return declared, err
	}
	table, err := json.Marshal(declared.file.Table)
	if err == nil {
		declared.spec, err = sdk.DecodeConfig(table, declared.spec)
	}
	return declared, declared.locate(err)
}

// findSpec returns the name of the folder's component.toml, in whatever case it has.
func findSpec(setup *sdk.Setup, dir string) (found string, _ error) {
	entries, _ := os.ReadDir(setup.Path(dir)) // reading the manifests reports it
	for _, entry := range entries {
		name := entry.Name()
		switch wanted, err := textfile.Wanted(name, entries, ".toml"); {
		case err != nil:
			return "", textfile.Named(path.Join(dir, name), err)
		case wanted && (found != "" || !strings.EqualFold(name, specName)):
			return "", fmt.Errorf("%s: a folder's only TOML file is one %s; rename or remove this one",
				path.Join(dir, name), specName)
		case wanted:
			found = name
		}
	}
	return found, nil
}

// locate gives problems their file and line.
func (s specFile) locate(err error) error {
	problems, ok := errors.AsType[sdk.Problems](err)
	if !ok || s.file == nil {
		return err
	}
	slices.SortStableFunc(problems, func(a, b sdk.Problem) int { return s.file.Line(a.Path) - s.file.Line(b.Path) })
	var lines []error
	for _, problem := range problems {
		lines = append(lines, errors.New(s.file.Explain(problem.Path, problem.Message)))
	}
	return errors.Join(lines...)
}
