package helm_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	goldenPermissions = "testdata/permissions.md"
	permissionsPage   = "../../docs/reference/permissions.md"
	permissionsHeader = "| ServiceAccount | Namespace | API group | Resources | Names | Verbs |\n|---|---|---|---|---|---|\n"
)

var update = flag.Bool("update", false, "rewrite the golden permission table, and its copy in docs/")

func permissionTable(all []grant) string {
	var rows []string
	cell := func(items []string, empty string) string { return cmp.Or(strings.Join(items, ", "), empty) }
	for _, g := range all {
		rows = append(rows, fmt.Sprintf("| %s | %s | %s | %s | %s | %s |\n", g.account, cmp.Or(g.namespace, "(all)"),
			cell(g.APIGroups, "(core)"), cell(slices.Concat(g.Resources, g.NonResourceURLs), ""), cell(g.ResourceNames, "(all)"), cell(g.Verbs, "")))
	}
	slices.Sort(rows)
	return permissionsHeader + strings.Join(rows, "")
}

func TestPermissionsAreTheReviewedOnes(t *testing.T) {
	table := permissionTable(grants(t, render(t, everyValue(t))))
	prose, shown, _ := strings.Cut(readFile(t, permissionsPage), permissionsHeader)
	if *update {
		require.NoError(t, os.WriteFile(goldenPermissions, []byte(table), 0o644))
		require.NoError(t, os.WriteFile(permissionsPage, []byte(prose+table), 0o644))
		return
	}

	const advice = "if that is meant, run go test ./tests/helm -run Permissions -update"
	require.Equal(t, readFile(t, goldenPermissions), table, "the chart's permissions changed: "+advice)
	assert.Equal(t, table, permissionsHeader+shown, "docs/reference/permissions.md must end with the golden table")
}
