package kubeadm

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/durable"
)

// authority is a signing key and its public half, below a pki folder. Once etcd
// has data, only a rotation replaces them.
type authority struct{ key, public string }

func clusterCA() authority    { return authority{"ca.key", "ca.crt"} }
func frontProxyCA() authority { return authority{"front-proxy-ca.key", "front-proxy-ca.crt"} }
func etcdCA() authority       { return authority{"etcd/ca.key", "etcd/ca.crt"} }
func tokenSigner() authority  { return authority{"sa.key", "sa.pub"} }

func authorities() []authority {
	return []authority{clusterCA(), frontProxyCA(), etcdCA(), tokenSigner()}
}

func (a authority) load(dir string) (tls.Certificate, error) {
	return tls.LoadX509KeyPair(path.Join(dir, a.public), path.Join(dir, a.key))
}

// verify says why the two files in a folder are not a pair.
func (a authority) verify(dir string) error {
	if a != tokenSigner() {
		_, err := a.load(dir)
		return err
	}
	key, err := os.ReadFile(path.Join(dir, a.key))
	if err != nil {
		return err
	}
	public, err := os.ReadFile(path.Join(dir, a.public))
	if err != nil {
		return err
	}
	wanted, err := publicHalf(key)
	if err == nil && !strings.Contains(string(public), strings.TrimSpace(wanted)) {
		return errors.New("the public key does not match the private one")
	}
	return err
}

func publicHalf(keyPEM []byte) (string, error) {
	block, _ := pem.Decode(keyPEM)
	if block == nil {
		return "", errors.New("it contains no key")
	}
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if err != nil {
		key, err = x509.ParseECPrivateKey(block.Bytes)
	}
	if err != nil {
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	}
	signer, signs := key.(crypto.Signer)
	if err != nil || !signs {
		return "", errors.New("it contains no signing key")
	}
	der, err := x509.MarshalPKIXPublicKey(signer.Public())
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})), err
}

func (a authority) copy(from, to string) error {
	return copyFiles(from, to, a.key, a.public)
}

// copyFiles copies durably, in order.
func copyFiles(from, to string, names ...string) error {
	for _, name := range names {
		content, err := os.ReadFile(path.Join(from, name))
		if err != nil {
			return err
		}
		if err := durable.WriteFile(path.Join(to, name), content, modeOf(name)); err != nil {
			return err
		}
	}
	return nil
}

// modeOf lets all read certificates and public keys only.
func modeOf(name string) fs.FileMode {
	if ext := path.Ext(name); ext == ".crt" || ext == ".pub" {
		return 0o644
	}
	return 0o600
}

// repair leaves the authority whole or, if nothing can have relied on it, absent.
func (a authority) repair(host *sdk.Host, inUse bool) error {
	damage := a.verify(host.Path(pkiDir))
	if damage == nil {
		return nil
	}
	if inUse && a.verify(host.Path(backupDir)) != nil {
		return sdk.Permanent(fmt.Errorf(`%s and %s in %s are not a usable pair (%w), `+
			`and the cluster in %s depends on them: restore them from a backup, or run "keelson reset" to found a new cluster`,
			a.key, a.public, pkiDir, damage, etcdDir))
	}
	for _, name := range []string{a.public, a.key} {
		file := host.Path(path.Join(pkiDir, name))
		if err := durable.Rename(file, file+".damaged"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if !inUse {
		return nil
	}
	host.Log.Warn("restoring an authority from its backup copy", "key", a.key, "cause", damage)
	return a.copy(host.Path(backupDir), host.Path(pkiDir))
}

// storedCA is the certificate of the cluster that the disk belongs to, or empty.
func storedCA(host *sdk.Host) string {
	for _, dir := range []string{pkiDir, backupDir} {
		data, _ := os.ReadFile(host.Path(path.Join(dir, clusterCA().public)))
		if _, err := bootstrap.ParseCertificate(string(data)); err == nil {
			return string(data)
		}
	}
	return ""
}

func authoritiesWhole(host *sdk.Host) bool {
	return !slices.ContainsFunc(authorities(), func(a authority) bool { return a.verify(host.Path(pkiDir)) != nil })
}

func authorityFiles() []string {
	var names []string
	for _, a := range authorities() {
		names = append(names, a.key, a.public)
	}
	return names
}

func readAuthorityFiles(host *sdk.Host) (bootstrap.Authorities, error) {
	keys := bootstrap.Authorities{}
	for _, name := range authorityFiles() {
		data, err := os.ReadFile(host.Path(path.Join(pkiDir, name)))
		if err != nil {
			return nil, err
		}
		keys[name] = string(data)
	}
	return keys, nil
}

func installAuthorities(host *sdk.Host, keys bootstrap.Authorities) error {
	for _, name := range authorityFiles() {
		if content := keys[name]; content != "" {
			if err := host.WriteFile(path.Join(pkiDir, name), []byte(content), modeOf(name)); err != nil {
				return err
			}
		}
	}
	return nil
}
