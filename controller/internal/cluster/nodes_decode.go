package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// The numbers of fields in Kubernetes' protobuf messages, which never change.
const (
	eventType, eventObject             = 1, 2
	extensionRaw                       = 1
	envelopeRaw                        = 2
	nodeMetadata, nodeSpec, nodeStatus = 1, 2, 3
	metadataManagedFields              = 17
	statusImages                       = 8
)

// magic comes before the envelope of each object.
var magic = []byte("k8s\x00")

// nodeStream is a watch.Decoder. Each event comes after its length.
type nodeStream struct {
	body  io.ReadCloser
	frame bytes.Buffer
}

func newNodeStream(body io.ReadCloser) watch.Decoder { return &nodeStream{body: body} }

func (s *nodeStream) Decode() (watch.EventType, runtime.Object, error) {
	var length uint32
	if err := binary.Read(s.body, binary.BigEndian, &length); err != nil {
		return "", nil, err
	}
	s.frame.Reset()
	if _, err := io.CopyN(&s.frame, s.body, int64(length)); err != nil {
		return "", nil, err
	}
	return decodeEvent(s.frame.Bytes())
}

func (s *nodeStream) Close() { _ = s.body.Close() }

func decodeEvent(event []byte) (watch.EventType, runtime.Object, error) {
	name, nameErr := valueAt(event, eventType)
	object, objectErr := valueAt(event, eventObject, extensionRaw)
	if err := errors.Join(nameErr, objectErr); err != nil {
		return "", nil, err
	}
	switch kind := watch.EventType(name); kind {
	case watch.Added, watch.Modified, watch.Deleted, watch.Bookmark:
		node, err := decodeNode(object)
		return kind, node, err
	case watch.Error:
		status := &metav1.Status{}
		message, err := unwrap(object)
		return kind, status, errors.Join(err, status.Unmarshal(message))
	default:
		return "", nil, fmt.Errorf("the watch brought an event of type %q", kind)
	}
}

// decodeNode skips images and managed fields. They are nine tenths of a Node, and
// would make half of the controller's garbage. It keeps no reference to object.
func decodeNode(object []byte) (*corev1.Node, error) {
	message, err := unwrap(object)
	if err != nil {
		return nil, err
	}
	node := &corev1.Node{}
	return node, eachField(message, func(number protowire.Number, _, value []byte) error {
		switch number {
		case nodeMetadata:
			return unmarshalWithout(metadataManagedFields, value, node.ObjectMeta.Unmarshal)
		case nodeSpec:
			return node.Spec.Unmarshal(value)
		case nodeStatus:
			return unmarshalWithout(statusImages, value, node.Status.Unmarshal)
		default:
			return nil
		}
	})
}

func unwrap(object []byte) ([]byte, error) {
	envelope, found := bytes.CutPrefix(object, magic)
	if !found {
		return nil, errors.New("the API server's answer is not in protobuf")
	}
	return valueAt(envelope, envelopeRaw)
}

// unmarshalWithout goes field by field, since each is a message that adds to those before.
func unmarshalWithout(skipped protowire.Number, message []byte, unmarshal func([]byte) error) error {
	return eachField(message, func(number protowire.Number, field, _ []byte) error {
		if number == skipped {
			return nil
		}
		return unmarshal(field)
	})
}

// valueAt follows a path of fields into a message.
func valueAt(message []byte, path ...protowire.Number) ([]byte, error) {
	for _, wanted := range path {
		var found []byte
		err := eachField(message, func(number protowire.Number, _, value []byte) error {
			if number == wanted {
				found = value
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if message = found; message == nil {
			return nil, fmt.Errorf("the API server's answer lacks field %d", wanted)
		}
	}
	return message, nil
}

// eachField visits each field of a message whole and, if it is a string or a message, its value.
func eachField(message []byte, visit func(number protowire.Number, field, value []byte) error) error {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return protowire.ParseError(length)
		}
		var value []byte
		if kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message)
			value, _ = protowire.ConsumeBytes(message[tag:])
		}
		if err := visit(number, message[:length], value); err != nil {
			return err
		}
		message = message[length:]
	}
	return nil
}
