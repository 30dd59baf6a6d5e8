// Package agekey checks the age keys that a board names.
package agekey

import (
	"errors"
	"strings"

	"filippo.io/age"
)

// SecretPrefix begins every secret key.
const SecretPrefix = "AGE-SECRET-KEY-"

// CheckRecipient quotes nothing, as a secret key may have been pasted by mistake. Its error follows the key's name.
func CheckRecipient(text string) error {
	_, err := age.ParseX25519Recipient(text)
	switch {
	case err == nil:
		return nil
	case strings.Contains(strings.ToUpper(text), SecretPrefix):
		return errors.New(`is a secret key: make a new one, and give its public half, which "age-keygen -y" prints`)
	case strings.HasPrefix(text, "age1pq1"):
		return errors.New(`is a post-quantum key, which a device cannot use: make one without -pq`)
	}
	return errors.New(`must be a public key as age-keygen prints it: "age1" and 58 more characters`)
}
