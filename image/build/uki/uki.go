// Package uki makes a unified kernel image: systemd's EFI stub, with a kernel, its initramfs and its arguments as
// further sections, so that one signature covers them all.
package uki

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// Section is a part of the image, by the name that the stub looks for.
type Section struct {
	Name string
	Data []byte
}

// Join returns the stub with the sections appended.
func Join(stub []byte, sections ...Section) ([]byte, error) {
	file, err := pe.NewFile(bytes.NewReader(stub))
	if err != nil {
		return nil, fmt.Errorf("read the EFI stub: %w", err)
	}
	header, is64Bit := file.OptionalHeader.(*pe.OptionalHeader64)
	if !is64Bit || header.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY].Size > 0 {
		return nil, errors.New("the EFI stub must be an unsigned 64-bit program")
	}
	// The DOS header says where "PE\0\0" is. The file header, the optional one and the table of sections follow that.
	start := int(binary.LittleEndian.Uint32(stub[0x3c:])) + 4
	table := start + binary.Size(file.FileHeader) + int(file.SizeOfOptionalHeader)
	entrySize := binary.Size(pe.SectionHeader32{})
	if table+(len(file.Sections)+len(sections))*entrySize > int(header.SizeOfHeaders) {
		return nil, errors.New("the EFI stub has no room for more sections")
	}
	image := pad(slices.Clone(stub), header.FileAlignment)
	for _, section := range sections {
		entry := pe.SectionHeader32{
			VirtualAddress: header.SizeOfImage, VirtualSize: uint32(len(section.Data)),
			PointerToRawData: uint32(len(image)), SizeOfRawData: roundUp(uint32(len(section.Data)), header.FileAlignment),
			Characteristics: pe.IMAGE_SCN_CNT_INITIALIZED_DATA | pe.IMAGE_SCN_MEM_READ,
		}
		copy(entry.Name[:], section.Name)
		put(image[table+int(file.NumberOfSections)*entrySize:], entry)
		image = pad(append(image, section.Data...), header.FileAlignment)
		file.NumberOfSections++
		header.SizeOfInitializedData += entry.SizeOfRawData
		header.SizeOfImage += roundUp(entry.VirtualSize, header.SectionAlignment)
	}
	put(image[start:], file.FileHeader)
	put(image[start+binary.Size(file.FileHeader):], *header)
	return image, nil
}

func put[T pe.FileHeader | pe.OptionalHeader64 | pe.SectionHeader32](at []byte, header T) {
	_, _ = binary.Encode(at, binary.LittleEndian, header) // there is room
}

func roundUp(n, step uint32) uint32 { return (n + step - 1) / step * step }

func pad(data []byte, step uint32) []byte {
	return append(data, make([]byte, int(roundUp(uint32(len(data)), step))-len(data))...)
}
