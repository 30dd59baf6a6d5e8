// Package guide reads the pages in docs/guides and follows them as a reader would, so that a test fails when a page
// is no longer true. docs/guides/README.md says what each kind of fenced block means.
package guide

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

const fence = "```"

// fileName matches the end of the line that introduces a file's block.
var fileName = regexp.MustCompile("`([^` ]+)`:$")

// Page is a guide's steps, in order.
type Page struct {
	Path  string
	Steps []Step
}

// Step is one fenced block: a file to write if File is set, and otherwise commands to run.
type Step struct {
	// Line is where the block starts.
	Line int
	// File is relative to the working folder at this step.
	File, Content string
	Commands      []Line
	// Output is what the page says that the commands print.
	Output []Line
	// Fails says that the last command must fail.
	Fails bool
	// Untested says that the step needs something that a test lacks.
	Untested bool
}

// Line is a command or a line of output, and where it starts on the page.
type Line struct {
	Number int
	Text   string
}

// Read parses a page. It refuses a block that has no meaning, so that none is skipped by mistake.
func Read(path string) (Page, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Page{}, err
	}
	page := Page{Path: path}
	var (
		open  *block
		intro string
	)
	for i, content := range strings.Split(string(text), "\n") {
		line := Line{Number: i + 1, Text: content}
		switch {
		case open != nil && content == fence:
			if err := page.add(*open); err != nil {
				return Page{}, fmt.Errorf("%s:%d: %w", path, open.start, err)
			}
			open, intro = nil, ""
		case open != nil:
			open.lines = append(open.lines, line)
		case strings.HasPrefix(content, fence):
			open = &block{start: line.Number, intro: intro}
			open.language, open.word, _ = strings.Cut(strings.TrimPrefix(content, fence), " ")
		case strings.HasPrefix(strings.TrimSpace(content), fence):
			return Page{}, fmt.Errorf("%s:%d: a block must not be indented", path, line.Number)
		case content != "":
			intro = content
		}
	}
	if open != nil {
		return Page{}, fmt.Errorf("%s:%d: the block is not closed", path, open.start)
	}
	return page, nil
}

type block struct {
	start          int
	intro          string // the last line of prose before it
	language, word string
	lines          []Line
}

func (p *Page) add(b block) error {
	step := Step{Line: b.start, Fails: b.word == "fails", Untested: b.word == "untested"}
	switch name := fileName.FindStringSubmatch(b.intro); {
	case b.word != "" && !step.Fails && !step.Untested:
		return fmt.Errorf("%q after the language is neither fails nor untested", b.word)
	case b.language == "sh":
		step.Commands = joinContinued(b.lines)
	case step.Untested:
		return nil
	case b.language == "text":
		return p.addOutput(b.lines)
	case name == nil:
		return errors.New("end the line before the block with `FILE`: or mark the block untested")
	default:
		step.File = name[1]
		for _, line := range b.lines {
			step.Content += line.Text + "\n"
		}
	}
	p.Steps = append(p.Steps, step)
	return nil
}

func (p *Page) addOutput(lines []Line) error {
	last := len(p.Steps) - 1
	if last < 0 || p.Steps[last].Commands == nil || p.Steps[last].Output != nil {
		return errors.New("a text block is output, so it must follow an sh block")
	}
	p.Steps[last].Output = lines
	return nil
}

// joinContinued makes one command of each line and those that its backslash continues it on.
func joinContinued(lines []Line) (commands []Line) {
	for _, line := range lines {
		if last := len(commands) - 1; last >= 0 && strings.HasSuffix(commands[last].Text, `\`) {
			commands[last].Text += "\n" + line.Text
		} else if line.Text != "" {
			commands = append(commands, line)
		}
	}
	return commands
}
