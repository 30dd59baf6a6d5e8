package fleetreport

import (
	"maps"
	"math"
	"slices"

	"github.com/klauspost/compress/snappy"
	"google.golang.org/protobuf/encoding/protowire"
)

// The field numbers of remote write 1.0. Its generated code would bring all of Prometheus into the module.
const (
	requestSeries               = 1
	seriesLabel, seriesSample   = 1, 2
	labelName, labelValue       = 1, 2
	sampleValue, sampleTimeInMs = 1, 2
)

// encode returns the body of a request, in which each series appears once with all its samples.
func encode(reports []Stamped) []byte {
	samples := map[string][]byte{} // by the series' encoded labels
	for _, report := range reports {
		for _, p := range report.points() {
			series := string(encodeLabels(p.labels))
			samples[series] = appendField(samples[series], seriesSample, encodeSample(p.value, report.Time.UnixMilli()))
		}
	}
	var request []byte
	for _, series := range slices.Sorted(maps.Keys(samples)) {
		request = appendField(request, requestSeries, append([]byte(series), samples[series]...))
	}
	return snappy.Encode(nil, request)
}

// encodeLabels sorts them, as the protocol requires.
func encodeLabels(all labels) (encoded []byte) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		label := appendField(appendField(nil, labelName, []byte(name)), labelValue, []byte(all[name]))
		encoded = appendField(encoded, seriesLabel, label)
	}
	return encoded
}

func encodeSample(value, milliseconds int64) []byte {
	sample := protowire.AppendTag(nil, sampleValue, protowire.Fixed64Type)
	sample = protowire.AppendFixed64(sample, math.Float64bits(float64(value)))
	sample = protowire.AppendTag(sample, sampleTimeInMs, protowire.VarintType)
	return protowire.AppendVarint(sample, uint64(milliseconds))
}

func appendField(message []byte, field protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), content)
}
