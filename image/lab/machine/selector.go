package machine

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

const (
	environmentFile   = "grub/grubenv"
	environmentHeader = "# GRUB Environment Block\n"
	environmentSize   = 1024
)

func environmentBlock(variables string) []byte {
	block := environmentHeader + variables
	return []byte(block + strings.Repeat("#", environmentSize-len(block)))
}

// choice is a slot to boot, and its kernel's arguments.
type choice struct{ slot, arguments string }

// selectSlot does what image/build/output/grub.cfg does, with the same environment block.
func (n Node) selectSlot(console io.Writer) (root Root, commandLine string, err error) {
	for _, c := range n.bootOrder() {
		_, _ = fmt.Fprintf(console, "Keelson: booting slot %s\n", c.slot)
		if root, err = n.readSlot(c.slot); err == nil {
			return root, "keelson.slot=" + c.slot + c.arguments + "\n", nil
		}
		_, _ = fmt.Fprintf(console, "Keelson: slot %s cannot be booted: %v\n", c.slot, err)
	}
	return Root{}, "", errors.New("neither slot contains a system; take the node down, and bring it up afresh")
}

// bootOrder counts off a try, if a slot is on trial.
func (n Node) bootOrder() []choice {
	order := []choice{{slot: "a"}, {slot: "b"}}
	file, err := n.openEnvironment()
	if err != nil {
		return order
	}
	defer func() { _ = file.Close() }()
	block, _ := io.ReadAll(io.LimitReader(file, environmentSize)) // what is unreadable sets nothing
	if !strings.HasPrefix(string(block), environmentHeader) {
		return order
	}
	find := func(name, pattern string) (value string, at int) {
		if match := regexp.MustCompile(`\n` + name + `=(` + pattern + `)\n`).FindSubmatchIndex(block); match != nil {
			return string(block[match[2]:match[3]]), match[2]
		}
		return "", 0
	}
	if committed, _ := find("keelson_slot", "b"); committed != "" {
		order[0], order[1] = order[1], order[0]
	}
	trial, _ := find("keelson_trial", "[ab]")
	tries, at := find("keelson_tries", "[1-9]")
	if trial == "" || tries == "" {
		return order
	}
	if _, err := file.WriteAt([]byte{tries[0] - 1}, int64(at)); cmp.Or(err, file.Sync()) != nil {
		return order
	}
	limit, _ := find("keelson_limit", "[0-9]+")
	return append([]choice{{trial, " keelson.trial=" + limit}}, order...)
}

// openEnvironment follows no link out of the node's boot partition.
func (n Node) openEnvironment() (*os.File, error) {
	partition, err := os.OpenRoot(n.path(bootDir))
	if err != nil {
		return nil, err
	}
	defer func() { _ = partition.Close() }()
	return partition.OpenFile(environmentFile, os.O_RDWR, 0)
}
