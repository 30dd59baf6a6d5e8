package bootkey

import (
	"fmt"
	"math/big"
	"os/exec"
	"slices"
	"strings"
)

// FITSignature is the node with which a FIT's configuration asks to be signed.
const FITSignature = `signature {
	algo = "sha256,rsa2048";
	key-name-hint = "keelson";
	sign-images = "kernel", "ramdisk", "fdt";
};`

// SignFIT runs a command of mkimage, which gets the key before its other arguments.
func (k Key) SignFIT(mkimage *exec.Cmd) error {
	args := k.either([]string{"-G", keyFile}, []string{"-N", "pkcs11", "-k", strings.TrimPrefix(k.token, tokenScheme)})
	mkimage.Args = slices.Insert(mkimage.Args, 1, args...)
	_, err := k.runCommand(mkimage)
	return err
}

// uBootNode returns the public key for U-Boot's own device tree, with the two values that U-Boot wants worked out.
func (k Key) uBootNode() []byte {
	modulus, word := k.Public().N, big.NewInt(1<<32)
	inverse := new(big.Int).Sub(word, new(big.Int).ModInverse(modulus, word))
	squared := new(big.Int).Exp(big.NewInt(2), big.NewInt(2*bits), modulus)
	return fmt.Appendf(nil, `/* With this in its device tree, U-Boot boots only a FIT that the boot key has signed. */
/ {
	signature {
		key-keelson {
			required = "conf";
			algo = "sha256,rsa2048";
			key-name-hint = "keelson";
			rsa,num-bits = <%d>;
			rsa,exponent = <0 %#x>;
			rsa,n0-inverse = <%#x>;
			rsa,modulus = [%x];
			rsa,r-squared = [%x];
		};
	};
};
`, bits, k.Public().E, inverse, modulus.Bytes(), squared.FillBytes(make([]byte, bits/8)))
}
