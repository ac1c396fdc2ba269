package cluster

import (
	"cmp"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The numbers of fields in Kubernetes' protobuf messages, which never change.
const (
	nodeMetadata, nodeStatus = 1, 3
	metadataManagedFields    = 17
	statusImages             = 8
)

// leanCodecs decode a Node without its images and managed fields. Those are nine
// tenths of it, and would make half of the controller's garbage.
type leanCodecs struct{ runtime.NegotiatedSerializer }

func (c leanCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return c.NegotiatedSerializer.DecoderToVersion(leanDecoder{decoder}, version)
}

type leanDecoder struct{ runtime.Decoder }

// Decode leaves all but Nodes in protobuf to client-go. A watch passes a nil into.
func (d leanDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if node, isNode := into.(*corev1.Node); isNode || into == nil {
		var envelope runtime.Unknown
		_, kind, err := d.Decoder.Decode(data, defaults, &envelope)
		if err == nil && kind.Kind == "Node" && envelope.ContentType != runtime.ContentTypeJSON {
			node = cmp.Or(node, &corev1.Node{})
			return node, kind, unmarshalNode(envelope.Raw, node)
		}
	}
	return d.Decoder.Decode(data, defaults, into)
}

func unmarshalNode(message []byte, node *corev1.Node) error {
	return eachField(message, func(number protowire.Number, field []byte) error {
		switch number {
		case nodeMetadata:
			return unmarshalWithout(metadataManagedFields, field, node.ObjectMeta.Unmarshal)
		case nodeStatus:
			return unmarshalWithout(statusImages, field, node.Status.Unmarshal)
		default:
			return node.Unmarshal(field)
		}
	})
}

// unmarshalWithout reads the message in a field piece by piece, since each piece adds to those before.
func unmarshalWithout(skipped protowire.Number, field []byte, unmarshal func([]byte) error) error {
	_, _, tagLength := protowire.ConsumeTag(field)
	message, _ := protowire.ConsumeBytes(field[tagLength:])
	return eachField(message, func(number protowire.Number, field []byte) error {
		if number == skipped {
			return nil
		}
		return unmarshal(field)
	})
}

// eachField visits each field of a message, with its tag.
func eachField(message []byte, visit func(number protowire.Number, field []byte) error) error {
	for len(message) > 0 {
		number, _, length := protowire.ConsumeField(message)
		if length < 0 {
			return protowire.ParseError(length)
		}
		if err := visit(number, message[:length]); err != nil {
			return err
		}
		message = message[length:]
	}
	return nil
}
