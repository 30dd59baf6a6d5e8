package settings

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Size is a number of bytes, written with a unit: "512MiB", "1.5GB" or, as in
// Kubernetes, "512Mi".
type Size int64

// The binary units.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

const (
	sizeSyntax = `a size with a unit, such as "512MiB" or "2GB"`
	// A bare "M" is left out: some tools read it as MB and others as MiB.
	sizePattern = `^([0-9]+(?:\.[0-9]+)?) ?(B|[kKMGT]B|[KMGT]iB?)$`
	prefixes    = "KMGT"
)

var sizeText = regexp.MustCompile(sizePattern)

// UnmarshalText reads a size. Only "0" needs no unit.
func (s *Size) UnmarshalText(text []byte) error {
	if string(text) == "0" {
		*s = 0
		return nil
	}
	parts := sizeText.FindStringSubmatch(string(text))
	if parts == nil {
		return fmt.Errorf("%q is not %s", text, sizeSyntax)
	}
	amount, _ := new(big.Rat).SetString(parts[1]) // the pattern admits only decimals
	step := big.NewRat(1000, 1)
	if strings.Contains(parts[2], "i") {
		step.SetInt64(1024)
	}
	for range strings.Index(prefixes, strings.ToUpper(parts[2][:1])) + 1 {
		amount.Mul(amount, step)
	}
	bytes := new(big.Int).Quo(amount.Num(), amount.Denom())
	if !bytes.IsInt64() {
		return fmt.Errorf("%q is too large", text)
	}
	*s = Size(bytes.Int64())
	return nil
}

// MarshalText writes the size as [Size.String] does.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// String returns the size in the largest binary unit that divides it.
func (s Size) String() string {
	unit := "B"
	for _, prefix := range prefixes {
		if s == 0 || s%KiB != 0 {
			break
		}
		s, unit = s/KiB, string(prefix)+"iB"
	}
	return strconv.FormatInt(int64(s), 10) + unit
}
