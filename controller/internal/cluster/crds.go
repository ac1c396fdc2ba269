package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"bootlace/controller/api/v1alpha1"
)

// CRDRemedy fixes any OutdatedCRDError.
const CRDRemedy = "Update the CRDs to this release's: run `helm upgrade` with crds.install=true, " +
	"or `kubectl apply --server-side --force-conflicts -f config/crd` in its source"

// OutdatedCRDError is a CRD that is missing, or older than this program.
type OutdatedCRDError struct{ Problem string }

func (e OutdatedCRDError) Error() string { return e.Problem + ". " + CRDRemedy }

// CheckCRDs returns an error, which says what to do, if a CRD is missing or older than this
// program. An API server drops the fields that it does not know, and half a permit is not safe.
func CheckCRDs(ctx context.Context, api rest.Interface) error {
	if err := checkCRD[v1alpha1.BootcNodePool](ctx, api, poolResource); err != nil {
		return err
	}
	return checkCRD[v1alpha1.BootcNode](ctx, api, bootcNodeResource)
}

func checkCRD[Kind any](ctx context.Context, api rest.Interface, plural string) error {
	name := plural + "." + v1alpha1.GroupVersion.Group
	text, err := api.Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", name).
		SetHeader("Accept", "application/json").DoRaw(ctx)
	var installed apiextensionsv1.CustomResourceDefinition
	if err == nil {
		err = json.Unmarshal(text, &installed)
	}
	switch {
	case apierrors.IsNotFound(err):
		return OutdatedCRDError{fmt.Sprintf("the CRD %s is not installed", name)}
	case err != nil:
		return fmt.Errorf("reading the CRD %s: %w", name, err)
	}

	var root apiextensionsv1.JSONSchemaProps
	for _, version := range installed.Spec.Versions {
		if version.Name == v1alpha1.GroupVersion.Version {
			root = *version.Schema.OpenAPIV3Schema // The API server requires one.
		}
	}
	if field := missingField(reflect.TypeFor[Kind](), root); field != "" {
		return OutdatedCRDError{fmt.Sprintf("the CRD %s is older than Bootlace's programs: it lacks the field %s", name, field)}
	}
	return nil
}

// missingField returns the path of the first field of our own types that the schema lacks.
func missingField(goType reflect.Type, known apiextensionsv1.JSONSchemaProps) string {
	switch {
	case goType.Kind() == reflect.Slice && known.Items != nil && known.Items.Schema != nil:
		return missingField(goType.Elem(), *known.Items.Schema)
	case goType.Kind() == reflect.Pointer:
		return missingField(goType.Elem(), known)
	case !isOurs(goType):
		return ""
	}
	for field := range goType.Fields() {
		name := jsonName(field)
		path, inner, found := "", known, true
		if name == "-" {
			continue
		}
		if name != "" { // An inlined struct has none.
			path = "." + name
			inner, found = known.Properties[name]
		}
		if !found {
			return path
		}
		if missing := missingField(field.Type, inner); missing != "" {
			return path + missing
		}
	}
	return ""
}
