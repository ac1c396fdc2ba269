package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"bootlace/controller/api/v1alpha1"
)

// manifest is a pool as a file has it. Its spec stays as it was written, so that
// the API server can tell a field that is missing from one that is empty.
type manifest struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Name        string            `json:"name"`
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec json.RawMessage `json:"spec,omitempty"`
}

// readManifests returns the pools in a file of YAML or JSON, and passes over other kinds.
func readManifests(file io.Reader) ([]manifest, error) {
	data, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	if bytes.ContainsRune(data, 0) {
		return nil, errors.New("this is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8")
	}
	// Files that were joined have a byte order mark each.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(data))
	documents, err := splitDocuments(text)
	if err != nil {
		return nil, err
	}
	var pools []manifest
	for i, document := range documents {
		found, err := poolsIn(document)
		if err != nil && len(documents) > 1 {
			err = fmt.Errorf("document %d: %w", i+1, err)
		}
		if err != nil {
			return nil, err
		}
		pools = append(pools, found...)
	}
	return pools, nil
}

// splitDocuments splits at ---, and between JSON values as jq prints them.
func splitDocuments(text string) ([][]byte, error) {
	var documents [][]byte
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		}
		values, err := splitJSON(bytes.TrimPrefix(document, []byte("---\n")))
		if err != nil {
			return nil, err
		}
		documents = append(documents, values...)
	}
}

// splitJSON returns a document that does not begin with a JSON object as it is.
func splitJSON(document []byte) ([][]byte, error) {
	var values [][]byte
	for decoder := json.NewDecoder(bytes.NewReader(document)); ; {
		var value json.RawMessage
		switch err := decoder.Decode(&value); {
		case len(values) == 0 && !bytes.HasPrefix(value, []byte("{")):
			return [][]byte{document}, nil
		case errors.Is(err, io.EOF):
			return values, nil
		case err != nil:
			return nil, fmt.Errorf("after JSON object %d: %w", len(values), err)
		}
		values = append(values, value)
	}
}

// pastingFaults are what a parser's error does not name, and an editor may not show.
var pastingFaults = []struct{ text, advice string }{
	{"\n```", "remove the Markdown fence around it"},
	{"\n\t", "indent with spaces, not tabs"},
	{"\u00a0", "replace its no-break spaces (U+00A0) with plain ones"},
}

func toJSON(document []byte) ([]byte, error) {
	data, err := yaml.YAMLToJSONStrict(document)
	if err == nil {
		return data, nil
	}
	if json.Valid(document) {
		return document, nil // The YAML parser lacks some of JSON's escapes.
	}
	for _, fault := range pastingFaults {
		if strings.Contains("\n"+string(document), fault.text) {
			return nil, fmt.Errorf("%w; %s", err, fault.advice)
		}
	}
	return nil, err
}

func poolsIn(document []byte) ([]manifest, error) {
	data, err := toJSON(document)
	if err != nil {
		return nil, err
	}
	if data = bytes.TrimSpace(data); string(data) == "null" {
		return nil, nil // It has only comments.
	}
	var head struct {
		metav1.TypeMeta `json:",inline"`
		Items           json.RawMessage `json:"items"`
	}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, &head); err != nil || head.Kind == "" {
		return nil, errors.New("this is no Kubernetes object: it needs apiVersion and kind at its top level")
	}
	ours := head.GroupVersionKind().Group == v1alpha1.GroupVersion.Group
	switch {
	case strings.HasSuffix(head.Kind, "List") && head.Items != nil:
		return poolsInList(head.Items)
	case head.Kind == poolKind && head.APIVersion != v1alpha1.GroupVersion.String():
		return nil, fmt.Errorf("the apiVersion of a %s is %s, not %q", poolKind, v1alpha1.GroupVersion, head.APIVersion)
	case head.Kind == poolKind:
		pool, err := parsePool(data)
		return []manifest{pool}, err
	case ours && head.Kind != "BootcNode":
		return nil, fmt.Errorf("unknown kind %q; a pool's is %s", head.Kind, poolKind)
	default:
		return nil, nil
	}
}

func poolsInList(list json.RawMessage) ([]manifest, error) {
	var items []json.RawMessage
	if err := json.Unmarshal(list, &items); err != nil {
		return nil, errors.New("the items of a List must be a list")
	}
	var pools []manifest
	for i, item := range items {
		found, err := poolsIn(item)
		if err != nil {
			return nil, fmt.Errorf("items[%d]: %w", i, err)
		}
		pools = append(pools, found...)
	}
	return pools, nil
}

func parsePool(data []byte) (manifest, error) {
	var pool manifest
	mistakes, err := strictjson.UnmarshalStrict(data, &v1alpha1.BootcNodePool{})
	if err != nil {
		return pool, err
	}
	if err := json.Unmarshal(data, &pool); err != nil {
		return pool, err
	}
	var messages []string
	for _, mistake := range mistakes {
		messages = append(messages, mistake.Error())
	}
	switch slices.Sort(messages); {
	case len(messages) > 0:
		return pool, errors.New(strings.Join(messages, ", "))
	case pool.Metadata.Name == "":
		return pool, errors.New("the pool has no metadata.name")
	default:
		return pool, nil
	}
}
