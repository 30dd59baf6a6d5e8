package sealed

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/luks"
	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/sdk"
)

const (
	secureBootVariable = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
	// signedBootFile exists if the kernel came with its signed arguments.
	signedBootFile = "/run/keelson-boot/arguments"
	secureBootPCR  = 7
)

type protection struct {
	// id is what a board demands it by.
	id, name string
	inForce  bool
}

func check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	mounts, err := mounttable.Read(host)
	if err != nil {
		return sdk.Status{}, err
	}
	status, secure := sdk.Ready(), hasSecureBoot(host)
	encryption := protection{id: "encryption", name: "encryption"}
	if partition, encrypted := luks.Partition(host, mounts); encrypted {
		header, err := partition.Header(ctx)
		if err != nil {
			return sdk.Status{}, err
		}
		s := sealOf(header)
		encryption.name, encryption.inForce = "encryption ("+s.description+")", true
		status = status.WithOutput("report.sealed_to", s.id)
		status.Warnings = warnings(ctx, host, header, secure)
	}
	return describe(status,
		protection{"verified-root", "verified root", hasVerifiedRoot(host, mounts)},
		protection{"secure-boot", "Secure Boot", secure}, encryption), nil
}

func describe(status sdk.Status, all ...protection) sdk.Status {
	var ids, names []string
	for _, p := range all {
		if p.inForce {
			ids, names = append(ids, p.id), append(names, p.name)
		} else {
			names = append(names, "no "+p.name)
		}
	}
	return status.WithOutput(sdk.OutputDetail, strings.Join(names, ", ")).
		WithOutput("report.sealed_protections", cmp.Or(strings.Join(ids, ","), "none"))
}

func hasVerifiedRoot(host *sdk.Host, mounts mounttable.Table) bool {
	uuid, _ := os.ReadFile(filepath.Join(luks.SysfsDir(host, mounts.Containing("/")), "dm/uuid"))
	return bytes.HasPrefix(uuid, []byte("KEELSON-VERITY-"))
}

func hasSecureBoot(host *sdk.Host) bool {
	const attributes = 4 // bytes before the value
	variable, _ := os.ReadFile(host.Path(secureBootVariable))
	_, err := os.Stat(host.Path(signedBootFile))
	return err == nil && len(variable) > attributes && variable[attributes] == 1
}

// seal is what the TPM asks of whoever wants the key.
type seal struct{ id, description string }

func isStrict(t luks.Token) bool { return slices.Contains(t.PCRs, secureBootPCR) }

func hasLooseSeal(h luks.Header) bool {
	return slices.ContainsFunc(h.Seals(), func(t luks.Token) bool { return !isStrict(t) })
}

// sealOf goes by the weakest. A signed policy without Secure Boot's PCR can be replayed, so it counts for nothing.
func sealOf(h luks.Header) seal {
	switch {
	case len(h.Seals()) == 0:
		return seal{"nothing", "not sealed, so each boot asks for the recovery key"}
	case hasLooseSeal(h):
		return seal{"tpm", "sealed to the TPM: protects a disk that is taken out, but not a stolen box"}
	}
	return seal{"secure-boot", "sealed to the TPM and Secure Boot"}
}

// warnings reads the files that the commands write, and so is called again after them.
func warnings(ctx context.Context, host *sdk.Host, h luks.Header, secureBoot bool) (all []string) {
	has := func(file string) bool {
		_, err := host.ReadFile(ctx, file)
		return err == nil
	}
	if h.Escrow().Key == "" && !has(savedFile) {
		all = append(all, `only this device has its recovery key, so its data would be lost with its TPM: `+
			`set build.protections.recovery_recipients, or save what "keelson encryption recovery-key" prints`)
	}
	switch suspended := has(suspendedFile); {
	case !secureBoot || !hasLooseSeal(h):
	case suspended:
		all = append(all, "the seal to Secure Boot is suspended until the next boot")
	case strings.HasPrefix(h.Escrow().Recipients, "age1"): // and not a release key
		all = append(all, "the key is not yet sealed to Secure Boot; the next boot of a committed release does that")
	default:
		all = append(all, "the key is not sealed to Secure Boot until build.protections.recovery_recipients is set")
	}
	if note, _ := host.ReadFile(ctx, luks.ResetNoteFile); len(note) > 0 {
		all = append(all, string(note)+"; delete "+luks.ResetNoteFile+" to clear this warning")
	}
	return all
}
