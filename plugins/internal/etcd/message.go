package etcd

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is a protocol buffer. Its fields go by their numbers in etcd's rpc.proto.
type message []byte

func (m message) withNumber(field protowire.Number, value uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), value)
}

func (m message) withFlag(field protowire.Number, value bool) message {
	return m.withNumber(field, protowire.EncodeBool(value))
}

func (m message) withText(field protowire.Number, value string) message {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), value)
}

// encoded returns each value of a field, still encoded.
func (m message) encoded(field protowire.Number) (values [][]byte) {
	for len(m) > 0 {
		found, _, size := protowire.ConsumeField(m)
		if size < 0 {
			break
		}
		if _, _, tagSize := protowire.ConsumeTag(m); found == field {
			values = append(values, m[tagSize:size])
		}
		m = m[size:]
	}
	return values
}

func (m message) number(field protowire.Number) (value uint64) {
	for _, encoded := range m.encoded(field) {
		value, _ = protowire.ConsumeVarint(encoded)
	}
	return value
}

// parts returns a repeated field of texts, bytes or messages.
func (m message) parts(field protowire.Number) (values []message) {
	for _, encoded := range m.encoded(field) {
		value, _ := protowire.ConsumeBytes(encoded)
		values = append(values, value)
	}
	return values
}

func (m message) part(field protowire.Number) message { return slices.Concat(m.parts(field)...) }

// verbatim is the gRPC codec for messages.
type verbatim struct{}

func (verbatim) Name() string { return "proto" }

func (verbatim) Marshal(v any) ([]byte, error) { return *v.(*message), nil }

func (verbatim) Unmarshal(data []byte, v any) error {
	*v.(*message) = slices.Clone(data)
	return nil
}
