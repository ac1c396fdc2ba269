package helm_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/hack/chart"
)

// valueType is the part of JSON Schema that says what a value may be.
type valueType struct {
	Ref                     string `json:"$ref"`
	Type                    json.RawMessage
	Minimum, Maximum        *float64
	MaxLength, MaxItems     *int
	MaxProperties           *int
	Items, Else             *valueType
	Properties, Definitions map[string]valueType
	AdditionalProperties    json.RawMessage
}

// unbounded lists what may be of any size. An object that names no members is left to the API server.
func (v valueType) unbounded(path string, hasLength bool) (paths []string) {
	is := func(kind string) bool { return bytes.Contains(v.Type, []byte(kind)) }
	var members valueType
	isMap := json.Unmarshal(v.AdditionalProperties, &members) == nil
	if hasLength = hasLength || v.MaxLength != nil; is("string") && !hasLength || is("array") && v.MaxItems == nil || isMap && v.MaxProperties == nil ||
		(is("integer") || is("number")) && (v.Minimum == nil || v.Maximum == nil) {
		paths = append(paths, path)
	}
	for name, inner := range v.Properties {
		paths = append(paths, inner.unbounded(path+"."+name, false)...)
	}
	if v.Items != nil {
		paths = append(paths, v.Items.unbounded(path+"[]", false)...)
	}
	if v.Else != nil {
		paths = append(paths, v.Else.unbounded(path, hasLength)...)
	}
	if isMap {
		paths = append(paths, members.unbounded(path+"{}", false)...)
	}
	return paths
}

func TestEveryTypeOfValueIsBounded(t *testing.T) {
	var schema valueType
	require.NoError(t, json.Unmarshal([]byte(readFile(t, chartDir+"/values.schema.json")), &schema))
	require.NotEmpty(t, schema.Definitions)
	for name, definition := range schema.Definitions {
		assert.Empty(t, definition.unbounded(name, false))
	}
}

func TestARefusedValueGetsAnExampleAndNoRegularExpression(t *testing.T) {
	t.Parallel()
	for values, example := range map[chart.ValuesFile]string{
		`pullSecretNamespaces: [Team-A]`:                     "such as team-a",
		`registry: {pollInterval: 1d}`:                       "such as 5m or 24h",
		`registry: {pollInterval: 2562047h}`:                 "to 9999h",
		`registry: {pollInterval: 9999999h}`:                 "to 9999h",
		`registry: {insecure: ["http://registry.lab:5000"]}`: "such as registry.lab:5000",
		`controller: {resources: {limits: {memory: 256MB}}}`: "such as 256Mi",
		`daemon: {kubeletUnit: kubelet}`:                     "such as kubelet.service",
	} {
		_, err := sourceChart(t).Render(release, values)
		require.ErrorContains(t, err, example)
		assert.NotContains(t, err.Error(), "^")
	}
	assert.NotContains(t, readFile(t, chartDir+"/values.schema.json"), `"form"`)
}

func TestTheLongestIntervalThatTheSchemaTakesIsOneThatTheControllerTakes(t *testing.T) {
	for _, interval := range []string{"9999.99h99999m99999m", "99999m", "9999999s"} {
		assert.Positive(t, controllerOptions(t, render(t, chart.Set("registry.pollInterval="+interval))).TagResolutionInterval)
	}
}

func TestTheNotesStayShort(t *testing.T) {
	t.Parallel()
	notes := render(t, chart.Values{PullSecretNamespaces: teams(50), HookNamespaces: teams(50)}).Notes
	assert.Contains(t, notes, " and 41 more\n")
	assert.Contains(t, notes, " and 40 more\n")
}
