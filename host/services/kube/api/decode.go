package api

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "sigs.k8s.io/json"
)

// onePass has the dynamic client parse an answer once. By itself it parses an object
// four times and a list more often, which would be the host's largest cost in a boot.
type onePass struct{ runtime.NegotiatedSerializer }

func (s onePass) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return onePassDecoder{s.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

type onePassDecoder struct{ usual runtime.Decoder }

// Decode leaves whatever is not a sound object or list to the usual decoder.
func (d onePassDecoder) Decode(
	data []byte, defaults *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	var decoded unstructured.Unstructured
	target, ok := into.(runtime.Unstructured)
	if !ok || kubejson.UnmarshalCaseSensitivePreserveInts(data, &decoded.Object) != nil || decoded.GetKind() == "" {
		return d.usual.Decode(data, defaults, into)
	}
	target.SetUnstructuredContent(decoded.Object)
	if list, ok := into.(*unstructured.UnstructuredList); ok {
		for i := range list.Items {
			// The items of Kubernetes's own kinds do not say what they are.
			if item := &list.Items[i]; item.GetKind() == "" {
				item.SetKind(strings.TrimSuffix(list.GetKind(), "List"))
				item.SetAPIVersion(list.GetAPIVersion())
			}
		}
	}
	return into, new(decoded.GroupVersionKind()), nil
}
