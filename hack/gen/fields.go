package gen

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// fields returns a list of the fields in a kind's spec or status. Those that users write are
// described in full and at any depth; the others by their first sentence.
func (f Files) fields(plural, part string, written bool) (string, error) {
	var definition apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(f["config/crd/node.bootc.dev_"+plural+".yaml"], &definition); err != nil {
		return "", err
	}
	return strings.Join(fieldItems(new(definition.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties[part]), "", written), "\n"), nil
}

func fieldItems(parent *apiextensionsv1.JSONSchemaProps, prefix string, written bool) (items []string) {
	for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
		field := parent.Properties[name]
		inner := cmp.Or(cmp.Or(field.Items, &apiextensionsv1.JSONSchemaPropsOrArray{}).Schema, &field)
		text, label := strings.Join(strings.Fields(field.Description), " "), "`"+prefix+name+"`"
		_, isSelector := inner.Properties["matchLabels"]
		_, isReference := inner.Properties["namespace"]
		switch {
		case !written:
			text, _, _ = strings.Cut(strings.TrimSuffix(text, "."), ". ")
			text += "."
		case isReference:
			label += ", by `" + strings.Join(slices.Sorted(maps.Keys(inner.Properties)), "` and `") + "`"
		case field.Default != nil && field.Properties == nil:
			label += fmt.Sprintf(" (`%s`)", strings.Trim(string(field.Default.Raw), `"`))
		}
		nests := written && inner.Properties != nil && !isSelector && !isReference
		// A mere group says nothing that its fields do not.
		if !nests || field.Default == nil {
			items = append(items, "- "+label+": "+text)
		}
		if nests {
			items = append(items, fieldItems(inner, prefix+name+".", written)...)
		}
	}
	return items
}
