package guide

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/upgrade"
)

const checkout = "../../../"

// knownCommands has an entry for each command, such as "keelson wait", and each flag, such as "keelson wait --timeout".
type knownCommands map[string]bool

func readKnownCommands(t *testing.T) knownCommands {
	t.Helper()
	read := func(path string) string {
		text, err := os.ReadFile(checkout + path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	known := knownCommands{}
	add := func(command, usage string) {
		known[command] = true
		for _, flag := range regexp.MustCompile(`--[\w-]+`).FindAllString(usage, -1) {
			known[command+" "+flag] = true
		}
	}
	// Each program's own tests compare its list with its real commands.
	for _, dir := range []string{"host/operator/cli", "image/cli"} {
		for line := range strings.Lines(read(dir + "/testdata/promised-commands.txt")) {
			command, _, _ := strings.Cut(line, " -")
			add(strings.TrimSpace(command), line)
		}
	}
	add("keelson upgrade", upgrade.Command(nil).Usage)
	// Only plugins may import this package, so its table is read as text.
	add("keelson cluster", "")
	table := read("plugins/internal/clustercmd/commands.go")
	for _, row := range regexp.MustCompile(`\{"([\w-]+)", "([^"]*)"`).FindAllStringSubmatch(table, -1) {
		add("keelson cluster "+row[1], row[2])
	}
	// The reference is generated from the plugins.
	add("keelson app", "")
	usage := regexp.MustCompile(`(?m)^keelson app (.*)`).FindStringSubmatch(read("docs/reference/keelson.md"))
	for form := range strings.SplitSeq(usage[1], " | ") {
		add("keelson app "+strings.Fields(form)[0], form)
	}
	return known
}

// invocation matches one of the two programs and its arguments, up to the end of the command or another program.
var invocation = regexp.MustCompile(`(?:^|[\s'"(])(keelson(?:-image)?) ([^|;&<>)#]*)`)

// check looks at every invocation in a line of shell.
func (k knownCommands) check(line string) error {
	for _, match := range invocation.FindAllStringSubmatch(line, -1) {
		command, args := match[1], strings.Fields(match[2])
		for len(args) > 0 && k.hasSubcommands(command) {
			if command, args = command+" "+args[0], args[1:]; !k[command] {
				return fmt.Errorf("there is no command %q", command)
			}
		}
		if end := slices.Index(args, "--"); end >= 0 {
			if err := k.check(strings.Join(args[end+1:], " ")); err != nil {
				return err
			}
			args = args[:end]
		}
		for _, arg := range args {
			flag, _, _ := strings.Cut(arg, "=")
			if strings.HasPrefix(flag, "-") && flag != "-" && !k[command+" "+flag] {
				return fmt.Errorf("%q has no flag %s", command, flag)
			}
		}
	}
	return nil
}

func (k knownCommands) hasSubcommands(command string) bool {
	for known := range k {
		if rest, ok := strings.CutPrefix(known, command+" "); ok && !strings.HasPrefix(rest, "-") {
			return true
		}
	}
	return false
}

func TestEveryCommandInTheGuidesExists(t *testing.T) {
	known := readKnownCommands(t)
	paths, err := filepath.Glob(checkout + "docs/guides/*.md")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no guides: %v", err)
	}
	for _, path := range paths {
		page, err := Read(path)
		if err != nil {
			t.Error(err)
		}
		for _, step := range page.Steps {
			for _, command := range step.Commands {
				if err := known.check(command.Text); err != nil {
					t.Errorf("%s:%d: %v, in: %s", path, command.Number, err, command.Text)
				}
				if out, err := exec.CommandContext(t.Context(), "bash", "-nc", command.Text).CombinedOutput(); err != nil {
					t.Errorf("%s:%d: this is not a whole command: %s\n%s", path, command.Number, command.Text, out)
				}
			}
		}
	}
}

func TestAWrongCommandIsNoticed(t *testing.T) {
	known := readKnownCommands(t)
	for _, line := range []string{
		"on n1 keelson wiat",
		"keelson wait acme --timeot=1s",
		"sudo keelson-image lab boot n1",
		"keelson-image lab exec n1 -- keelson status --jsno",
		"keelson status | cat; keelson cluster member",
		"keelson cluster members --yes",
		"keelson upgrade FILE \\\n --detatch",
	} {
		if known.check(line) == nil {
			t.Errorf("%q was accepted", line)
		}
	}
}
