package bootkey

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"math/big"
	"slices"
)

// GRUB reads keys and signatures only in OpenPGP's format (RFC 4880), and looks for a signature's issuer only among the
// unhashed subpackets, where Go's libraries do not put it. So the two packets are laid out here.
const (
	signaturePacket = 2
	publicKeyPacket = 6

	packetVersion  = 4
	binaryDocument = 0
	algorithmRSA   = 1
	algorithmSHA2  = 8

	createdSubpacket = 2
	issuerSubpacket  = 16

	// created is the time in both packets. It counts towards the key's ID, so it must never change.
	created = 1735689600
)

// OpenPGPKey returns the public key for GRUB.
func (k Key) OpenPGPKey() []byte {
	return packet(publicKeyPacket, []byte{packetVersion}, uint32Bytes(created), []byte{algorithmRSA},
		mpi(k.Public().N), mpi(big.NewInt(int64(k.Public().E))))
}

// SignOpenPGP returns a detached signature for GRUB.
func (k Key) SignOpenPGP(ctx context.Context, content []byte) ([]byte, error) {
	hashed := slices.Concat([]byte{packetVersion, binaryDocument, algorithmRSA, algorithmSHA2},
		subpacket(createdSubpacket, uint32Bytes(created)))
	message := slices.Concat(content, hashed, []byte{packetVersion, 0xff}, uint32Bytes(len(hashed)))
	signature, err := k.Sign(ctx, message)
	if err != nil {
		return nil, err
	}
	digest, fingerprint := sha256.Sum256(message), sha1.Sum(k.OpenPGPKey())
	keyID := fingerprint[len(fingerprint)-8:]
	return packet(signaturePacket, hashed, subpacket(issuerSubpacket, keyID), digest[:2],
		mpi(new(big.Int).SetBytes(signature))), nil
}

// packet has the old header with a length of two bytes, which is also how a key is hashed for its fingerprint.
func packet(tag byte, fields ...[]byte) []byte {
	body := slices.Concat(fields...)
	return slices.Concat([]byte{0x81 | tag<<2}, uint16Bytes(len(body)), body)
}

// subpacket returns a list of one.
func subpacket(kind byte, body []byte) []byte {
	return slices.Concat(uint16Bytes(2+len(body)), []byte{byte(1 + len(body)), kind}, body)
}

func mpi(n *big.Int) []byte { return append(uint16Bytes(n.BitLen()), n.Bytes()...) }

func uint16Bytes(n int) []byte { return binary.BigEndian.AppendUint16(nil, uint16(n)) }
func uint32Bytes(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
