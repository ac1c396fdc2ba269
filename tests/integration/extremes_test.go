package integration

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// The types in this file make objects from a CRD's own schema. They are JSON, since
// the point is what Go's types cannot hold.
type (
	schema    = apiextensionsv1.JSONSchemaProps
	jsonValue = any
)

// part is a place in a schema. Its path has "[]" for a list's items, and "{}" for a map's values.
type part struct {
	path string
	*schema
}

// parts lists the schema and all below it, parents first.
func parts(path string, s *schema) []part {
	all := []part{{path, s}}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		all = append(all, parts(path+"."+name, new(s.Properties[name]))...)
	}
	switch {
	case s.Items != nil:
		all = append(all, parts(path+"[]", s.Items.Schema)...)
	case s.AdditionalProperties != nil:
		all = append(all, parts(path+"{}", s.AdditionalProperties.Schema)...)
	}
	return all
}

func (p part) bounded() bool {
	switch {
	case p.Enum != nil:
		return true
	case p.Type == "integer", p.Type == "number":
		return p.Minimum != nil && p.Maximum != nil
	case p.Type == "string", p.XIntOrString:
		return p.MaxLength != nil
	case p.Type == "array":
		return p.MaxItems != nil
	default:
		return p.AdditionalProperties == nil && p.XPreserveUnknownFields == nil || p.MaxProperties != nil
	}
}

// ordinary has a value for each field whose rule "a" would not meet, by the end of its path.
var ordinary = map[string]jsonValue{
	".start": "22:00", ".end": "04:00", ".timeZone": "UTC", ".from": "2000-01-01T00:00:00Z", ".until": "2001-01-01T00:00:00Z",
	".approvedDigest": "sha256:" + strings.Repeat("a", 64), ".desiredImage": "a@sha256:" + strings.Repeat("a", 64),
	".image.rejectedDigests[]": "sha256:" + strings.Repeat("a", 64), ".publicKeys[]": "-----BEGIN PUBLIC KEY-----",
	".maxUnavailable": int64(1), ".operator": "In", ".drainTimeoutSeconds": int64(1), ".canary.nodes": int64(1), ".weeks[]": int64(1),
}

// extremes returns the values at the part's bounds. The API server will refuse some. None names a registry.
func (p part) extremes() (values []jsonValue) {
	switch {
	case p.Enum != nil:
		for _, choice := range p.Enum {
			values = append(values, strings.Trim(string(choice.Raw), `"`))
		}
	case p.Type == "boolean":
		values = []jsonValue{true, false}
	case p.Type == "integer":
		values = []jsonValue{int64(*p.Maximum), int64(*p.Minimum)}
	case p.XIntOrString:
		values = []jsonValue{int64(math.MaxInt32), int64(math.MaxInt64), "100%", "1%"}
	case p.Type == "string":
		length := int(*p.MaxLength)
		values = []jsonValue{strings.Repeat("a", length), strings.Repeat("𝕒", length), strings.Repeat("\a", length), ""}
		if length <= 40 {
			values = append(values, "24:00", "00:00", "9999-12-31T23:59:59-23:59", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z",
				"1000-01-01T00:00:00+23:59", "2027-12-20t00:00:00z", "2027-12-20T00:00:00.5+99:99")
		}
	case p.Type == "array":
		values = []jsonValue{count(*p.MaxItems), count(0)}
	case p.AdditionalProperties != nil:
		values = []jsonValue{count(*p.MaxProperties), count(0)}
	}
	return values
}

// count stands for a list or a map with so many entries.
type count int

// generate makes a whole value, with the choices by path and ordinary values elsewhere.
func (p part) generate(choices map[string]jsonValue) jsonValue {
	chosen, isChosen := choices[p.path]
	entries, counted := chosen.(count)
	if !counted {
		entries = 1
	}
	switch {
	case p.Properties != nil:
		object := map[string]jsonValue{}
		for name, property := range p.Properties {
			object[name] = part{p.path + "." + name, &property}.generate(choices)
		}
		// An identity has one of these two.
		if _, isPattern := choices[p.path+".subjectRegExp"]; isPattern {
			delete(object, "subject")
		} else {
			delete(object, "subjectRegExp")
		}
		return object
	case p.Items != nil:
		list := []jsonValue{}
		for i := range int(entries) {
			list = append(list, p.distinct(part{p.path + "[]", p.Items.Schema}.generate(choices), i))
		}
		return list
	case p.AdditionalProperties != nil:
		object := map[string]jsonValue{}
		for i := range int(entries) {
			object[fmt.Sprint("key", i)] = part{p.path + "{}", p.AdditionalProperties.Schema}.generate(choices)
		}
		return object
	case isChosen:
		return chosen
	default:
		return p.ordinaryValue()
	}
}

func (p part) ordinaryValue() jsonValue {
	for suffix, value := range ordinary {
		if strings.HasSuffix(p.path, suffix) {
			return value
		}
	}
	switch {
	case p.Format == "date-time":
		return "2000-01-01T00:00:00Z"
	case p.Type == "string" && p.Enum == nil:
		return "a"
	default:
		return p.extremes()[1]
	}
}

// distinct makes a list's item differ from those before it, where the list needs that.
func (p part) distinct(item jsonValue, index int) jsonValue {
	choices := part{schema: p.Items.Schema}
	switch {
	case index == 0 || p.XListType == nil || *p.XListType == "atomic":
		return item
	case p.XListMapKeys != nil:
		item = runtime.DeepCopyJSONValue(item)
		item.(map[string]jsonValue)[p.XListMapKeys[0]] = fmt.Sprint("A", index)
		return item
	case choices.Enum != nil:
		others := slices.DeleteFunc(choices.extremes(), func(choice jsonValue) bool { return choice == item })
		return others[index-1]
	case strings.HasSuffix(p.path, "Digests"):
		return fmt.Sprintf("sha256:%064x", index)
	default:
		return fmt.Sprint("a", index)
	}
}

// readSchemas returns the spec and the status of one of our CRDs.
func readSchemas(t *testing.T, plural string) (spec, status part) {
	t.Helper()
	root := readCRD(t, plural).Spec.Versions[0].Schema.OpenAPIV3Schema
	return part{"spec", new(root.Properties["spec"])}, part{"status", new(root.Properties["status"])}
}

func readCRD(t *testing.T, plural string) *apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	text, err := os.ReadFile("../../config/crd/node.bootc.dev_" + plural + ".yaml")
	require.NoError(t, err)
	var definition apiextensionsv1.CustomResourceDefinition
	require.NoError(t, yaml.UnmarshalStrict(text, &definition))
	return &definition
}
