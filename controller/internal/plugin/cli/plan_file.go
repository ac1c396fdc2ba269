package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/cli-runtime/pkg/resource"
	strictjson "sigs.k8s.io/json"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/cluster"
)

// manifest is a pool as a file has it. Its spec stays as it was written, so that
// the API server can tell a field that is missing from one that is empty.
type manifest = unstructured.Unstructured

// readManifests reads a file as kubectl apply does, and returns its pools. It skips other kinds.
func readManifests(file io.Reader, name string) ([]*manifest, error) {
	data, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// kubectl finds a --- only between line feeds, and files that were joined have a byte order mark each.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(data))
	objects, err := resource.NewLocalBuilder().Unstructured().Schema(kindRequired{}).Stream(strings.NewReader(text), name).Flatten().Do().Infos()
	if err != nil {
		return nil, fmt.Errorf("%w; expected Kubernetes objects alone, as UTF-8 JSON or as YAML indented with plain spaces", err)
	}
	if err := checkKeys(text); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var pools []*manifest
	for _, object := range objects {
		switch kind := object.Object.GetObjectKind().GroupVersionKind(); {
		case kind.Kind == poolGVK.Kind && kind != poolGVK:
			return nil, fmt.Errorf("%s: the apiVersion of a %s is %s, not %q", name, poolGVK.Kind, v1alpha1.GroupVersion, kind.GroupVersion())
		case kind.Kind == poolGVK.Kind && object.Name == "":
			return nil, fmt.Errorf("%s: a pool has no metadata.name", name)
		case kind.Kind == poolGVK.Kind:
			pool, err := parsePool(object.Object.(*manifest))
			if err != nil {
				return nil, fmt.Errorf("%s: pool %s: %w", name, object.Name, err)
			}
			pools = append(pools, pool)
		case kind.Group == v1alpha1.GroupVersion.Group && kind.Kind != "BootcNode":
			return nil, fmt.Errorf("%s: unknown kind %q; a pool's is %s", name, kind.Kind, poolGVK.Kind)
		}
	}
	return pools, nil
}

// kindRequired refuses a document without a kind before the decoder does, whose
// error would quote all of it, a Secret's data included.
type kindRequired struct{}

func (kindRequired) ValidateBytes(document []byte) error {
	var head metav1.TypeMeta
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(document, &head); err != nil || head.Kind == "" {
		return errors.New("each document needs apiVersion and kind at its top level")
	}
	return nil
}

// checkKeys refuses a repeated key. kubectl keeps the last, so a forgotten --- would silently drop a pool.
func checkKeys(text string) error {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		switch err := decoder.Decode(new(any)); {
		case errors.As(err, new(*yaml.TypeError)):
			return err
		case err != nil:
			return nil //nolint:nilerr // This is the end of the text, or JSON that only kubectl's reader takes.
		}
	}
}

// parsePool refuses unknown fields, and leaves out the status and the metadata that the API server sets.
func parsePool(given *manifest) (*manifest, error) {
	data, err := json.Marshal(given)
	if err != nil {
		return nil, err
	}
	// This names the field of a value that does not parse, which the strict decoder does not.
	if read, err := cluster.DecodePool(data); err == nil && read.Unreadable != "" {
		return nil, errors.New(read.Unreadable)
	}
	var typed v1alpha1.BootcNodePool
	unknown, err := strictjson.UnmarshalStrict(data, &typed)
	if err := utilerrors.NewAggregate(append(unknown, err)); err != nil {
		return nil, err
	}
	delete(given.Object, "metadata")
	delete(given.Object, "status")
	given.SetName(typed.Name)
	given.SetLabels(typed.Labels)
	given.SetAnnotations(typed.Annotations)
	return given, nil
}
