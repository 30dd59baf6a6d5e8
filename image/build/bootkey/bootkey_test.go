package bootkey

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/internal/run"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shell(t *testing.T, script string) string {
	t.Helper()
	out, err := run.Output(exec.CommandContext(t.Context(), "sh", "-ec", script))
	must(t, err)
	return out
}

func inEmptyFolder(t *testing.T, programs ...string) {
	for _, program := range append(programs, "openssl", "sbsign", "sign-efi-sig-list") {
		if _, err := exec.LookPath(program); err != nil {
			testenv.Skip(t, "this test needs %s: run `sudo make deps`", program)
		}
	}
	t.Chdir(t.TempDir())
}

// wantSignatures has each kind of signature checked by a program that knows its format.
func wantSignatures(t *testing.T, key string) {
	t.Helper()
	k, err := Open(t.Context(), key, "boot.crt")
	must(t, err)
	shell(t, "cp /usr/lib/efitools/*/HelloWorld.efi program.efi")
	must(t, k.SignEFI(t.Context(), "program.efi"))
	shell(t, "sbverify --cert boot.crt program.efi")

	signature, err := k.SignOpenPGP(t.Context(), []byte("a kernel"))
	must(t, err)
	must(t, os.WriteFile("kernel.sig", signature, 0o600))
	must(t, os.WriteFile("key.gpg", k.OpenPGPKey(), 0o600))
	// GnuPG wants a key with a name and a signature of its own, so it only parses them here. GRUB verifies in a scenario.
	packets := shell(t, "cat key.gpg kernel.sig | gpg --homedir . --list-packets")
	_, id, _ := strings.Cut(packets, "keyid: ")
	if len(id) < 16 || !strings.Contains(packets, "signature packet: algo 1, keyid "+id[:16]) {
		t.Errorf("the signature does not name the key:\n%s", packets)
	}

	must(t, os.WriteFile("source", []byte(`/dts-v1/; / { description = "test";
		images { kernel { data = "k"; type = "kernel"; hash { algo = "sha256"; }; }; };
		configurations { keelson { kernel = "kernel"; `+FITSignature+` }; }; };`), 0o600))
	must(t, k.SignFIT(exec.CommandContext(t.Context(), "mkimage", "-f", "source", "fit")))
	if listing := shell(t, "dumpimage -l fit"); strings.Contains(listing, "Sign value:   unavailable") ||
		!strings.Contains(listing, "Sign value:") {
		t.Errorf("the FIT is not signed:\n%s", listing)
	}
}

func TestAKeyInAFile(t *testing.T) {
	inEmptyFolder(t, "gpg", "mkimage", "dtc")
	_, err := New(t.Context(), "boot", "")
	must(t, err)
	if mode := shell(t, "stat -c %a boot.key"); mode != "600\n" {
		t.Errorf("the key has the mode %s", mode)
	}
	wantSignatures(t, "boot.key")

	// mkimage works the same values out from the certificate.
	shell(t, `cp boot.key keelson.key; cp boot.crt keelson.crt; echo '/dts-v1/; / {};' | dtc -o theirs.dtb
		mkimage -r -k . -K theirs.dtb -f source fit; { echo '/dts-v1/;'; cat boot.enroll/u-boot.dtsi; } | dtc -o ours.dtb`)
	if ours, theirs := shell(t, "dtc -s -O dts ours.dtb"), shell(t, "dtc -s -O dts theirs.dtb"); ours != theirs {
		t.Errorf("U-Boot gets the key\n%s\nand mkimage would give it\n%s", ours, theirs)
	}

	before := shell(t, "cat boot.key")
	if _, err := New(t.Context(), "boot", ""); err == nil || shell(t, "cat boot.key") != before {
		t.Errorf("a second key of the same name gave %v", err)
	}
}

func TestAKeyInAToken(t *testing.T) {
	inEmptyFolder(t, "gpg", "mkimage", "dtc", "softhsm2-util")
	dir := strings.TrimSpace(shell(t, "pwd"))
	t.Setenv("SOFTHSM2_CONF", dir+"/conf")
	t.Setenv("PKCS11_MODULE_PATH", "/usr/lib/softhsm/libsofthsm2.so")
	shell(t, `mkdir tokens; echo "directories.tokendir = $PWD/tokens" >conf; printf 1234 >pin
		openssl genrsa -out held 2048
		softhsm2-util --init-token --free --label factory --pin 1234 --so-pin 5678
		softhsm2-util --import held --token factory --label boot --id 01 --pin 1234; rm held`)
	uri := "pkcs11:token=factory;object=boot;pin-source=file:" + dir + "/pin"
	_, err := New(t.Context(), "boot", uri)
	must(t, err)
	if _, err := os.Stat("boot.key"); err == nil {
		t.Error("a key was written")
	}
	wantSignatures(t, uri)
}

func TestFilesAsPeopleGiveThem(t *testing.T) {
	inEmptyFolder(t)
	_, err := New(t.Context(), "boot", "")
	must(t, err)
	shell(t, `for f in key crt; do
			{ printf '\357\273\277'; sed 's/^/  /; s/$/ \r/' boot.$f; } >pasted.$f; iconv -t UTF-16 boot.$f >wide.$f
		done
		cat boot.key boot.crt >both; head -n 5 boot.crt >short.crt; truncate -s 1G large; openssl genrsa -out other.key 2048
		openssl pkey -in boot.key -aes128 -passout pass:secret -out locked.key
		openssl req -x509 -newkey ed25519 -nodes -keyout ed.key -subj /CN=x -out ed.crt`)
	secret := bytes.Split([]byte(shell(t, "cat boot.key")), []byte("\n"))[1]
	for _, given := range []struct{ key, certificate, refusal string }{
		{"pasted.key", "pasted.crt", ""}, {"wide.key", "wide.crt", ""}, {"both", "boot.enroll/boot.cer", ""},
		{"other.key", "boot.crt", "is not the key of"}, {"ed.key", "boot.crt", "must be a private RSA key"},
		{"locked.key", "boot.crt", "has a passphrase"}, {"boot.crt", "boot.crt", "no private key"},
		{"pkcs11:object=boot;pin-value=1234", "boot.crt", "pin-source"},
		{"boot.key", "boot.key", "not a certificate"}, {"boot.key", "both", "more than one"},
		{"boot.key", "short.crt", "is damaged"}, {"boot.key", "ed.crt", "RSA key of 2048 bits"},
		{"boot.key", "large", "large"},
	} {
		_, err := Open(t.Context(), given.key, given.certificate)
		if (err == nil) != (given.refusal == "") || (err != nil &&
			(!strings.Contains(err.Error(), given.refusal) || strings.Contains(err.Error(), string(secret)))) {
			t.Errorf("%s with %s: got %v, want %q", given.key, given.certificate, err, given.refusal)
		}
	}
}
