package gen

import (
	"path/filepath"
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDriftNamesWhatWriteFixes(t *testing.T) {
	root := t.TempDir()
	const sample = "config/samples/by-hand.yaml"
	before := Files{"config/crd/same.yaml": []byte("a"), "config/crd/changed.yaml": []byte("a"), "config/rbac/old.yaml": nil, sample: nil}
	require.NoError(t, before.Write(root))
	files := Files{"config/crd/same.yaml": []byte("a"), "config/crd/changed.yaml": []byte("b"), "config/default/new.yaml": nil}

	drift, err := files.Drift(root)
	require.NoError(t, err)
	assert.Equal(t, []string{
		"config/crd/changed.yaml is out of date",
		"config/default/new.yaml is missing",
		"config/rbac/old.yaml is no longer generated",
	}, drift)
	drift, err = before.Drift(root)
	require.NoError(t, err)
	assert.Empty(t, drift, "looking for drift changed the tree")

	require.NoError(t, files.Write(root))
	drift, err = files.Drift(root)
	require.NoError(t, err)
	assert.Empty(t, drift)
	assert.FileExists(t, filepath.Join(root, sample))
}

func TestBracesInDescriptionsSurviveTemplating(t *testing.T) {
	const plain = "description: write {{ .Name }} or {{{{- 1 }}\n"
	parsed, err := template.New("crd").Parse(crdTemplate(plain))
	require.NoError(t, err)

	var rendered strings.Builder
	require.NoError(t, parsed.Execute(&rendered, nil))
	assert.Equal(t, plain, rendered.String())
}

func TestClusterRolesMayNotReachSecrets(t *testing.T) {
	for _, resource := range []string{"secrets", "'*'"} {
		role := "\nmetadata: {name: reader}\nrules: [{resources: [" + resource + "], verbs: [get]}]\n"

		_, err := ruleDefinitions("---\nkind: ClusterRole" + role)
		assert.ErrorContains(t, err, "ClusterRole reader would reach Secrets")

		definitions, err := ruleDefinitions("---\nkind: Role" + role)
		require.NoError(t, err)
		assert.Contains(t, definitions, `define "bootlace.rules.Role.reader"`)
	}
}
