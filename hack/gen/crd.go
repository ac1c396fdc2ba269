package gen

import (
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-tools/pkg/crd"
	"sigs.k8s.io/yaml"
)

// keep stops each tool from deleting a CRD, and with it every pool.
var keep = map[string]string{
	"helm.sh/resource-policy":           "keep",
	"argocd.argoproj.io/sync-options":   "Prune=false,Delete=false",
	"kustomize.toolkit.fluxcd.io/prune": "disabled",
}

// chartMetadata starts a CRD's metadata in the chart.
const chartMetadata = `
metadata:
  labels:
    {{- include "bootlace.labels" . | nindent 4 }}
`

const ifCRDsAreWanted = `{{- if include "bootlace.crds.install" . -}}` + "\n"

func addCRDs(root string, files Files) error {
	generated, err := run(crd.Generator{}, root, apiDir)
	if err != nil {
		return err
	}
	for name, document := range generated {
		plain, err := finishCRD(document)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		files["config/crd/"+name] = []byte(yamlHeader + plain)
		files[templatesDir+"/crds/"+name] = []byte(templateHeader + ifCRDsAreWanted + crdTemplate(plain) + "{{- end }}\n")
	}
	return nil
}

// finishCRD adds what markers cannot. It drops the generator's version stamp, which
// depends on how this program was built.
func finishCRD(document []byte) (string, error) {
	var definition struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`

		Spec apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
	}
	if err := yaml.UnmarshalStrict(document, &definition); err != nil {
		return "", err
	}
	definition.Annotations = keep
	for _, version := range definition.Spec.Versions {
		boundForeignTypes(version.Schema.OpenAPIV3Schema)
	}
	plain, err := yaml.Marshal(definition)
	return string(plain), err
}

func crdTemplate(plain string) string {
	literal := strings.ReplaceAll(plain, "{{", `{{ "{{" }}`)
	return strings.Replace(literal, "\nmetadata:\n", chartMetadata, 1)
}
