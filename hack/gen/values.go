package gen

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

const (
	valuesFile    = "charts/bootlace/values.yaml"
	schemaFile    = "charts/bootlace/values.schema.json"
	referenceFile = referenceDir + "/values.md"

	typeMarker = "+type="

	referenceHeader = "<!-- " + notice + " -->\n" + `
# Values

The chart refuses any other key but Helm's global, and a wrong type. Quote names that YAML would read as a number
or a boolean: 0173 is taken for 123. To empty a list, use --set-json.

| Value | Default | Effect |
|---|---|---|
`
)

//go:embed valuetypes.yaml
var valueTypes []byte

// value is one key of values.yaml: a setting, which has a type, or else a group.
type value struct {
	key, path, description string
	typeName, defaultJSON  string
	children               []value
}

// schema is the part of JSON Schema that ties values to their types.
type schema struct {
	Draft                string                     `json:"$schema,omitempty"`
	Comment              string                     `json:"$comment,omitempty"`
	Ref                  string                     `json:"$ref,omitempty"`
	Description          string                     `json:"description,omitempty"`
	Type                 []string                   `json:"type,omitempty"`
	AllOf                []schema                   `json:"allOf,omitempty"`
	AdditionalProperties *bool                      `json:"additionalProperties,omitempty"`
	Properties           map[string]schema          `json:"properties,omitempty"`
	Definitions          map[string]json.RawMessage `json:"definitions,omitempty"`
}

// addValues derives the schema and the reference page from values.yaml.
func addValues(root string, files Files) error {
	var types map[string]json.RawMessage
	if err := yaml.UnmarshalStrict(valueTypes, &types); err != nil {
		return fmt.Errorf("valuetypes.yaml: %w", err)
	}
	for name, definition := range types {
		types[name] = explainPatterns(definition)
	}
	source, err := os.ReadFile(filepath.Join(root, valuesFile))
	if err != nil {
		return err
	}
	values, err := parseValues(source, types)
	if err != nil {
		return fmt.Errorf("%s: %w", valuesFile, err)
	}

	top := groupSchema(values)
	top.Draft, top.Comment, top.Definitions = "http://json-schema.org/draft-07/schema#", notice, types
	top.Properties["global"] = schema{Description: "Helm passes this to every subchart. Bootlace reads nothing from it."}
	document, err := json.MarshalIndent(top, "", "  ")
	if err != nil {
		return err
	}
	files[schemaFile] = append(document, '\n')
	files[referenceFile] = []byte(referenceHeader + referenceRows(values))
	return nil
}

// explainPatterns turns each pattern and its form into a rule that fails on a const,
// since Helm prints that, and for a pattern only the regular expression.
func explainPatterns(definition json.RawMessage) json.RawMessage {
	var members map[string]json.RawMessage
	if json.Unmarshal(definition, &members) != nil || members == nil {
		return definition // Only an object has patterns.
	}
	for key, member := range members {
		members[key] = explainPatterns(member)
	}
	if form, explained := members["form"]; explained {
		members["if"], members["else"] = fmt.Appendf(nil, `{"pattern": %s}`, members["pattern"]), fmt.Appendf(nil, `{"const": %s}`, form)
		delete(members, "pattern")
		delete(members, "form")
	}
	explained, _ := json.Marshal(members) // It is made of JSON.
	return explained
}

func parseValues(source []byte, types map[string]json.RawMessage) ([]value, error) {
	var document yamlnode.Node
	if err := yamlnode.Unmarshal(source, &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return nil, errors.New("it has no values")
	}
	return parseGroup(document.Content[0], "", types)
}

func parseGroup(group *yamlnode.Node, prefix string, types map[string]json.RawMessage) ([]value, error) {
	var values []value
	for i := 0; i+1 < len(group.Content); i += 2 {
		key, content := group.Content[i], group.Content[i+1]
		v := value{key: key.Value, path: prefix + key.Value}
		v.description, v.typeName = parseComment(key.HeadComment)

		var err error
		switch {
		case v.typeName == "" && content.Kind == yamlnode.MappingNode && len(content.Content) > 0:
			v.children, err = parseGroup(content, v.path+".", types)
		case v.description == "" || types[v.typeName] == nil:
			err = fmt.Errorf("line %d: %s needs a comment that gives its effect, then %sNAME with a name from hack/gen/valuetypes.yaml", key.Line, v.path, typeMarker)
		default:
			v.defaultJSON, err = nodeJSON(content)
		}
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, nil
}

func parseComment(comment string) (description, typeName string) {
	var words []string
	for line := range strings.Lines(comment) {
		line = strings.TrimSpace(strings.TrimPrefix(line, "#"))
		if name, ok := strings.CutPrefix(line, typeMarker); ok {
			typeName = name
		} else {
			words = append(words, strings.Fields(line)...)
		}
	}
	return strings.Join(words, " "), typeName
}

func nodeJSON(node *yamlnode.Node) (string, error) {
	document, err := yamlnode.Marshal(node)
	if err != nil {
		return "", err
	}
	document, err = yaml.YAMLToJSON(document)
	return string(document), err
}

// groupSchema requires no key, since `helm upgrade --reuse-values` brings an
// older chart's values in place of the defaults.
func groupSchema(children []value) schema {
	group := schema{Type: []string{"object", "null"}, AdditionalProperties: new(false), Properties: map[string]schema{}}
	for _, child := range children {
		// Draft 7 ignores a description that stands beside a $ref.
		property := schema{AllOf: []schema{{Ref: "#/definitions/" + child.typeName}}}
		if child.children != nil {
			property = groupSchema(child.children)
		}
		property.Description = child.description
		group.Properties[child.key] = property
	}
	return group
}

func referenceRows(values []value) string {
	var rows strings.Builder
	for _, v := range values {
		effect := strings.ReplaceAll(v.description, "|", `\|`)
		if v.children == nil {
			fmt.Fprintf(&rows, "| `%s` | `%s` | %s |\n", v.path, v.defaultJSON, effect)
		} else if effect != "" {
			fmt.Fprintf(&rows, "| **`%s`** | | %s |\n", v.path, effect)
		}
		rows.WriteString(referenceRows(v.children))
	}
	return rows.String()
}
