package preflight

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

// setting is one of the board's flags, or one field of a program's config file.
type setting struct {
	// Key is its place in the board's config.
	Key []string
	// Flag or Field is set.
	Flag  string
	Field []string
	Value any
}

func (s setting) name() string {
	if s.Flag != "" {
		return s.Flag
	}
	return s.Field[len(s.Field)-1]
}

func argsOf(settings []setting) (args []string) {
	for _, s := range settings {
		if s.Flag != "" {
			args = append(args, fmt.Sprintf("--%s=%v", s.Flag, s.Value))
		}
	}
	return args
}

func fieldsOf(settings []setting) sdk.Object {
	fields := sdk.Object{}
	for _, s := range settings {
		if s.Field != nil {
			fields.Set(s.Value, s.Field...)
		}
	}
	return fields
}

// probe returns a program's complaint about some settings, or "".
type probe func(ctx context.Context, settings []setting) (complaint string, err error)

// findRefused finds the settings that a program refuses: one by one, those without
// which it has another complaint or none. The last call of ask had no complaint.
func findRefused(
	ctx context.Context, program string, settings []setting, ask probe,
) (problems sdk.Problems, err error) {
	complaint, err := ask(ctx, settings)
	for err == nil && complaint != "" {
		if len(settings) == 0 {
			return nil, fmt.Errorf("%s does not run on this machine: %s", program, complaint)
		}
		before, suspects := complaint, suspectsFor(complaint, settings)
		culprit := suspects[0] // if no one setting changes the complaint, they are dropped in turn
		for _, i := range suspects {
			if complaint, err = ask(ctx, without(settings, i)); err != nil || complaint != before {
				message := program + " refuses this: " + before
				problems = append(problems, sdk.Problem{Path: settings[i].Key, Message: message})
				culprit = i
				break
			}
		}
		settings = without(settings, culprit)
	}
	return problems, err
}

func without(settings []setting, i int) []setting {
	return slices.Delete(slices.Clone(settings), i, i+1)
}

// suspectsFor puts first the settings that a complaint names, which mostly saves trying the rest.
func suspectsFor(complaint string, settings []setting) []int {
	var named, others []int
	for i, s := range settings {
		if strings.Contains(strings.ToLower(complaint), strings.ToLower(s.name())) {
			named = append(named, i)
		} else {
			others = append(others, i)
		}
	}
	return append(named, others...)
}

var (
	loggedError = regexp.MustCompile(`\berr=("(?:[^"\\]|\\.)*")|"err(?:or)?":("(?:[^"\\]|\\.)*")`)
	errorLine   = regexp.MustCompile(`(?im)^(?:error|containerd|panic): (.*)|` +
		`^F\d{4} .*?\] (.*)|^((?:flag provided|invalid) .*)`)
	kubeadmError = regexp.MustCompile(`(?ms)^error:? (?:error )?(.*)^To see the stack trace`)
	logHeader    = regexp.MustCompile(`^[IWE]\d{4} .*?\] `)
	// details differ from run to run, or repeat the whole config.
	details = regexp.MustCompile(`(?s), path: &.*|/tmp/keelson-preflight-\d+/|` +
		`failed to validate kubelet configuration, error: `)
)

// exitReason picks the reason for its exit out of what a program printed.
func exitReason(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	words := logHeader.ReplaceAllString(lines[len(lines)-1], "")
	if match := loggedError.FindStringSubmatch(words); match != nil {
		words, _ = strconv.Unquote(match[1] + match[2])
	} else if match := kubeadmError.FindStringSubmatch(output); match != nil {
		words = match[1]
	} else if match := errorLine.FindStringSubmatch(output); match != nil {
		words = strings.Join(match[1:], "")
	} else if _, block, found := strings.Cut(output, `"command failed" err=<`); found {
		words = strings.TrimSuffix(strings.TrimSpace(block), ">")
	}
	if words = strings.Join(strings.Fields(details.ReplaceAllString(words, "")), " "); words == "" {
		return "it exited with no output"
	}
	return words
}
