package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// maxQuoted is how much of a value that cannot be read is shown.
const maxQuoted = 40

// storedParts is an object whose spec and status are yet to be decoded.
type storedParts struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   jsontext.Value `json:"spec"`
	Status jsontext.Value `json:"status"`
}

// DecodePool reads a stored pool, whatever an earlier or a later CRD has let into it. A field that
// does not fit its Go type is left out, and so is one that this release lacks. Unreadable names the first in the spec.
func DecodePool(stored []byte) (*v1alpha1.BootcNodePool, error) {
	var parts storedParts
	if err := json.Unmarshal(stored, &parts, trusting); err != nil {
		return nil, err
	}
	pool := &v1alpha1.BootcNodePool{TypeMeta: parts.TypeMeta, ObjectMeta: parts.ObjectMeta}
	pool.Unreadable = salvage(parts.Spec, &pool.Spec, "spec", true)
	salvage(parts.Status, &pool.Status, "status", false) // The next report replaces it.
	return pool, nil
}

// DecodeBootcNode does the same for a BootcNode, but passes over the fields that a later daemon may report.
func DecodeBootcNode(stored []byte) (*v1alpha1.BootcNode, error) {
	node := &v1alpha1.BootcNode{}
	if json.Unmarshal(stored, node, trusting) == nil {
		return node, nil
	}
	var parts storedParts
	if err := json.Unmarshal(stored, &parts, trusting); err != nil {
		return nil, err
	}
	node = &v1alpha1.BootcNode{TypeMeta: parts.TypeMeta, ObjectMeta: parts.ObjectMeta}
	node.Unreadable = cmp.Or(salvage(parts.Spec, &node.Spec, "spec", false), salvage(parts.Status, &node.Status, "status", false))
	return node, nil
}

// salvage decodes all of a value that can be, and describes the first part that cannot.
func salvage[T any](value jsontext.Value, into *T, path string, strict bool) (problem string) {
	if value == nil {
		return ""
	}
	s := salvager{strict: strict}
	_ = json.Unmarshal(s.prune(value, reflect.TypeFor[T](), path), into, trusting) // Each part that is left has been decoded once.
	return s.problem
}

type salvager struct {
	strict  bool
	problem string
}

var null = jsontext.Value("null")

// prune returns the value with null in place of each part that does not fit.
func (s *salvager) prune(value jsontext.Value, kind reflect.Type, path string) jsontext.Value {
	var members map[string]jsontext.Value
	var items []jsontext.Value
	switch {
	case kind.Kind() == reflect.Pointer:
		return s.prune(value, kind.Elem(), path)
	case kind.Kind() == reflect.Slice && json.Unmarshal(value, &items, trusting) == nil:
		for i := range items {
			items[i] = s.prune(items[i], kind.Elem(), fmt.Sprintf("%s[%d]", path, i))
		}
		value, _ = json.Marshal(items, trusting)
	case isOurs(kind) && json.Unmarshal(value, &members, trusting) == nil:
		for _, name := range slices.Sorted(maps.Keys(members)) {
			members[name] = s.pruneMember(members[name], kind, name, path+"."+name)
		}
		value, _ = json.Marshal(members, trusting)
	case json.Unmarshal(value, reflect.New(kind).Interface(), trusting) != nil:
		s.problem = cmp.Or(s.problem, fmt.Sprintf("%s: %s cannot be read; it must be %s", path, v1alpha1.Fit(string(value), maxQuoted), describeType(kind)))
		return null
	}
	return value
}

func (s *salvager) pruneMember(value jsontext.Value, parent reflect.Type, name, path string) jsontext.Value {
	for _, field := range reflect.VisibleFields(parent) {
		if jsonName(field) == name {
			return s.prune(value, field.Type, path)
		}
	}
	if s.strict && !slices.Contains([]string{"null", "false", "0", `""`, "[]", "{}"}, string(value)) {
		s.problem = cmp.Or(s.problem, path+": this release of Bootlace has no such field; correct or remove it, or upgrade")
	}
	return null
}

func describeType(kind reflect.Type) string {
	switch {
	case kind == reflect.TypeFor[metav1.Time]():
		return "a date, a T, a time and a zone, such as 2027-12-20T00:00:00Z"
	case kind.Kind() == reflect.Int32, kind.Kind() == reflect.Int64:
		return "a whole number within the field's bounds and with no quotes, such as 1"
	case kind.Kind() == reflect.String:
		return "text in quotes"
	default:
		return "of the form that kubectl explain shows"
	}
}

func isOurs(kind reflect.Type) bool {
	return kind.Kind() == reflect.Struct && kind.PkgPath() == reflect.TypeFor[v1alpha1.Boot]().PkgPath()
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}
