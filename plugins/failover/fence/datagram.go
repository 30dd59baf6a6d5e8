package fence

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"strings"

	"keelson.dev/keelson/plugins/failover/protocol"
)

// Port is the daemon's, on UDP.
const Port = 6439

// KeyOf returns "NODE/PUBLIC" for the content of [KeyFile]. It is false if that is no key. The name is part of it so
// that a node which publishes another's public key does not become that node.
func KeyOf(node string, seed []byte) (protocol.Key, bool) {
	if len(seed) != ed25519.SeedSize {
		return "", false
	}
	public := ed25519.NewKeyFromSeed(seed)[ed25519.SeedSize:]
	return protocol.Key(node + "/" + base64.RawURLEncoding.EncodeToString(public)), true
}

// seal returns a datagram: a signature, and then the message in JSON.
func seal(key ed25519.PrivateKey, message protocol.Message) []byte {
	body, _ := json.Marshal(message) // it is plain data
	return append(ed25519.Sign(key, body), body...)
}

// unseal is false unless the datagram was signed by the sender that it names, and that is known.
func unseal(datagram []byte, known func(protocol.Key) bool) (message protocol.Message, ok bool) {
	if len(datagram) < ed25519.SignatureSize {
		return message, false
	}
	signature, body := datagram[:ed25519.SignatureSize], datagram[ed25519.SignatureSize:]
	if json.Unmarshal(body, &message) != nil || !known(message.From) {
		return message, false
	}
	_, encoded, _ := strings.Cut(string(message.From), "/")
	public, err := base64.RawURLEncoding.DecodeString(encoded)
	return message, err == nil && len(public) == ed25519.PublicKeySize && ed25519.Verify(public, body, signature)
}
