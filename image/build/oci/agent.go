package oci

import (
	"errors"
	"os"

	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// AgentArchive is where a device carries the control agent's image.
const AgentArchive = sdk.ImagesDir + "/keelson-agent.tar"

// WriteAgent makes the archive of the control agent's image, which holds the program alone.
func WriteAgent(file, program, arch string) error {
	const entrypoint = "/keelson-agent"
	files := tree.Tree{}
	files.Program(entrypoint, program)
	archive, err := os.Create(file)
	if err != nil {
		return err
	}
	image := Image{Name: socket.AgentImage, Arch: arch, Entrypoint: entrypoint, User: "65532:65532", Layers: []tree.Tree{files}}
	return errors.Join(image.WriteArchive(archive), archive.Close())
}
