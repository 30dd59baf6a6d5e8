package installer

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk/private/blank"
)

// state is what a disk is to the installer.
type state int

const (
	hasData state = iota
	isBlank
	isUnfinished
	isInstalled
)

// contents is what is on a disk.
type contents struct {
	state state
	// kinds describes data.
	kinds string
}

// readContents opens the disk only for reading.
func readContents(ctx context.Context, disk Disk) (contents, error) {
	listed, err := run(ctx, "", "wipefs", "--no-act", "--noheadings", "--output=TYPE", disk.Path)
	if err != nil {
		return contents{}, err
	}
	signatures := slices.Compact(strings.Fields(string(listed)))
	file, err := os.Open(disk.Path)
	if err != nil {
		return contents{}, err
	}
	defer func() { _ = file.Close() }()
	sector := make([]byte, SectorSize)
	if _, err := file.ReadAt(sector, markOffset); err != nil {
		return contents{}, err
	}
	// A power cut may have torn the table, so one that cannot be read has no partitions.
	table, _ := run(ctx, "", "sfdisk", "--json", disk.Path)
	partitions, _ := ParseTable(table)
	switch {
	case bytes.Equal(sector, mark()) && onlyKeelsons(signatures, partitions):
		return contents{state: isUnfinished}, nil
	case slices.ContainsFunc(partitions, func(p Partition) bool { return p.Name == DataPartition }):
		return contents{state: isInstalled}, nil
	case len(partitions) > 0:
		return contents{kinds: "partitions"}, nil
	case len(signatures) > 0:
		return contents{kinds: strings.Join(signatures, " and ")}, nil
	}
	found := contents{state: isBlank}
	err = blank.Sample(file, disk.Size, func(data []byte) {
		if !blank.IsErased(data) {
			found = contents{kinds: "data of an unknown kind"}
		}
	})
	return found, err
}

// onlyKeelsons is false once somebody has put an unfinished disk to another use, which may leave the mark in place.
func onlyKeelsons(signatures []string, partitions []Partition) bool {
	return !slices.ContainsFunc(signatures, func(s string) bool { return s != "gpt" && s != "PMBR" }) &&
		!slices.ContainsFunc(partitions, func(p Partition) bool { return !strings.HasPrefix(p.Name, "keelson-") })
}
