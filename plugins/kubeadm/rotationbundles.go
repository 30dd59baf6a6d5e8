package kubeadm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/fileset"
)

// During a rotation each file of an authority is a bundle: all in it are trusted, and the first signs. It goes
// from old, by old and new, and new and old, to new. So a backup copy or a snapshot is whole at every stage.
const (
	// nextFile contains the authorities that are about to replace those in the files, so that all change or none does.
	nextFile = pkiDir + "/next-authorities.json"
	// signerCert is the old CA alone, for the controller manager, which takes no bundle.
	signerCert = pkiDir + "/csr-signer.crt"
)

// pemBlocks leaves out the parameters that OpenSSL puts before a key.
func pemBlocks(text string) (blocks []*pem.Block) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "EC PARAMETERS" {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

func splitBundle(text string) (parts []string) {
	for _, block := range pemBlocks(text) {
		parts = append(parts, string(pem.EncodeToMemory(block)))
	}
	return parts
}

// trustOf is the same for bundles that trust the same keys.
func trustOf(bundle string) string {
	return strings.Join(slices.Sorted(slices.Values(bootstrap.KeyIDs(bundle))), " ")
}

// signedByAny says whether a CA of the bundle has signed a certificate, however long ago.
func signedByAny(certificate *x509.Certificate, bundle string) bool {
	return slices.ContainsFunc(splitBundle(bundle), func(ca string) bool {
		issuer, err := bootstrap.ParseCertificate(ca)
		return err == nil && certificate.CheckSignatureFrom(issuer) == nil
	})
}

// stageOf says how far a bundle is on its way to the new CA.
func stageOf(bundle, newCA string) rotationStage {
	parts := splitBundle(bundle)
	switch at := slices.Index(parts, newCA); {
	case at < 0:
		return gathering
	case at > 0:
		return trusting
	case len(parts) > 1:
		return switching
	}
	return dropping
}

// bundleAt returns what a file contains at a stage.
func bundleAt(stage rotationStage, stored, next string) string {
	old := strings.Join(slices.DeleteFunc(splitBundle(stored), func(part string) bool { return part == next }), "")
	switch stage.ofFiles() {
	case trusting:
		return old + next
	case switching:
		return next + old
	}
	return next
}

// newAmong picks the new authorities out of bundles that contain them, and is otherwise nil.
func newAmong(stored bootstrap.Authorities, newCA string) bootstrap.Authorities {
	stage := stageOf(stored[clusterCA().public], newCA)
	if stage == gathering {
		return nil
	}
	next := bootstrap.Authorities{}
	for name, bundle := range stored {
		if parts := splitBundle(bundle); len(parts) > 0 && stage == trusting {
			next[name] = parts[len(parts)-1]
		} else if len(parts) > 0 {
			next[name] = parts[0]
		}
	}
	return next
}

// installNext can be cut off anywhere, since it is done again before anything reads the files.
func installNext(ctx context.Context, host *sdk.Host) error {
	next, err := store.ReadJSON[bootstrap.Authorities](ctx, host, nextFile)
	if err != nil || len(next) == 0 {
		return err
	}
	if err := noteOutdated(ctx, host, next); err != nil {
		return err
	}
	if err := installAuthorities(host, next); err != nil {
		return err
	}
	if err := copyFiles(host.Path(pkiDir), host.Path(backupDir), authorityFiles()...); err != nil {
		return err
	}
	return store.Erase(host, nextFile)
}

// signerFiles keeps the controller manager on the old CA for as long as that is trusted.
// Otherwise it would trade a stolen node's old certificate for a new one.
func signerFiles(host *sdk.Host) ([]fileset.File, error) {
	stored, err := readAuthorityFiles(host)
	certificates := splitBundle(stored[clusterCA().public])
	if err != nil || len(certificates) < 2 {
		return nil, err
	}
	oldest := certificates[0]
	for _, other := range certificates {
		if bootstrap.SameOrSuccessor(oldest, other) {
			oldest = other
		}
	}
	for _, key := range splitBundle(stored[clusterCA().key]) {
		if _, err := tls.X509KeyPair([]byte(oldest), []byte(key)); err == nil {
			return []fileset.File{
				{Path: keyOf(signerCert), Content: []byte(key)}, {Path: signerCert, Content: []byte(oldest)},
			}, nil
		}
	}
	return nil, fmt.Errorf("%s lacks the key of a certificate beside it: restore it from %s",
		path.Join(pkiDir, clusterCA().key), backupDir)
}

// derivedFiles follow from the authorities.
func derivedFiles(ctx context.Context, host *sdk.Host) ([]fileset.File, error) {
	signer, signerErr := signerFiles(host)
	encryption, err := encryptionFiles(ctx, host)
	return append(signer, encryption...), errors.Join(signerErr, err)
}
