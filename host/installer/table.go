package installer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
)

// SectorSize is the unit of a [Partition].
const SectorSize = 512

// Partition is an entry of a partition table, as sfdisk prints it.
type Partition struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Start int64  `json:"start"`
	Size  int64  `json:"size"`
}

func (p Partition) offset() int64 { return p.Start * SectorSize }

// ParseTable reads the output of "sfdisk --json".
func ParseTable(output []byte) ([]Partition, error) {
	var listed struct {
		Table struct {
			Partitions []Partition `json:"partitions"`
		} `json:"partitiontable"`
	}
	if err := json.Unmarshal(output, &listed); err != nil {
		return nil, fmt.Errorf("read the output of sfdisk: %w", err)
	}
	return listed.Table.Partitions, nil
}

// writeTable leaves the IDs to sfdisk, whose random ones no stick or other device has.
// It erases earlier signatures, which would make a partition's contents ambiguous.
func writeTable(ctx context.Context, disk Disk, partitions []PlannedPartition) error {
	script := "label: gpt\n"
	for i, p := range partitions {
		script += fmt.Sprintf("start=%d, type=%s, name=%s", p.Start, p.Type, p.Name)
		if i < len(partitions)-1 {
			script += fmt.Sprintf(", size=%d\n", p.Size)
		}
	}
	_, err := run(ctx, script+"\n", "sfdisk", "--quiet", "--wipe=always", "--wipe-partitions=always", disk.Path)
	return err
}

func run(ctx context.Context, input, program string, args ...string) ([]byte, error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(complaint.Bytes()))
	}
	return output, nil
}
