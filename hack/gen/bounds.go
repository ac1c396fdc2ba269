package gen

import (
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

const (
	maxRequirements   = 32
	maxSelectorValues = 1000
	maxLabelKey       = 317
	maxGeneration     = 1e12

	// The format date-time alone admits forms that Go cannot read.
	timePattern = `^[1-9]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`
	// kubectl prints a condition's message as it is.
	printablePattern = `^\P{Cc}*$`
)

type props = apiextensionsv1.JSONSchemaProps

// boundForeignTypes bounds the types of Kubernetes' own, in which we can put no marker.
func boundForeignTypes(s *props) {
	for name := range s.Properties {
		editProperty(s, name, boundForeignTypes)
	}
	if s.Items != nil {
		boundForeignTypes(s.Items.Schema)
	}
	_, isSelector := s.Properties["matchLabels"]
	_, isCondition := s.Properties["lastTransitionTime"]
	switch {
	case isSelector:
		boundSelector(s)
	case isCondition:
		editProperty(s, "observedGeneration", func(s *props) { s.Maximum = new(float64(maxGeneration)) })
		editProperty(s, "message", func(s *props) { s.Pattern = printablePattern })
	case s.Format == "date-time":
		s.MaxLength, s.Pattern = new(int64(40)), timePattern
	case s.XIntOrString:
		s.MaxLength = new(int64(16))
	}
}

func boundSelector(s *props) {
	editProperty(s, "matchLabels", func(labels *props) {
		labels.MaxProperties, labels.AdditionalProperties.Schema.MaxLength = new(int64(maxRequirements)), new(int64(content.LabelValueMaxLength))
		labels.XValidations = apiextensionsv1.ValidationRules{{
			Rule: fmt.Sprintf("self.all(key, size(key) <= %d)", maxLabelKey), Message: fmt.Sprintf("a label's key has at most %d characters", maxLabelKey),
		}}
	})
	editProperty(s, "matchExpressions", func(list *props) {
		list.MaxItems = new(int64(maxRequirements))
		editProperty(list.Items.Schema, "key", func(s *props) { s.MaxLength = new(int64(maxLabelKey)) })
		editProperty(list.Items.Schema, "operator", func(s *props) { s.MaxLength = new(int64(16)) })
		editProperty(list.Items.Schema, "values", func(s *props) {
			s.MaxItems, s.Items.Schema.MaxLength = new(int64(maxSelectorValues)), new(int64(content.LabelValueMaxLength))
		})
	})
}

func editProperty(parent *props, name string, edit func(*props)) {
	property := parent.Properties[name]
	edit(&property)
	parent.Properties[name] = property
}
