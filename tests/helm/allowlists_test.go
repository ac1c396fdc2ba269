package helm_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"bootlace/controller/options"
	"bootlace/hack/chart"
)

// allowlist is a value that drives a flag, and a Role in each namespace that it names.
type allowlist struct {
	value, flag string
	// resource is what those Roles, and no others, reach without resourceNames.
	resource string
	// always holds the namespaces that are allowed without being listed.
	always []string
	parsed func(options.Options) []string
}

var allowlists = []allowlist{{
	value: "pullSecretNamespaces", flag: "pull-secret-namespaces", resource: "secrets", always: []string{release.Namespace},
	parsed: func(o options.Options) []string { return o.PullSecretNamespaces },
}, {
	value: "hookNamespaces", flag: "hook-namespaces", resource: "jobs",
	parsed: func(o options.Options) []string { return o.HookNamespaces },
}}

func forEachAllowlist(t *testing.T, test func(*testing.T, allowlist)) {
	t.Helper()
	t.Parallel()
	for _, list := range allowlists {
		t.Run(list.value, func(t *testing.T) { test(t, list) })
	}
}

func (a allowlist) file(t require.TestingT, names ...string) chart.ValuesFile {
	document, err := json.Marshal(names)
	require.NoError(t, err)
	return chart.ValuesFile(a.value + ": " + string(document))
}

// check shows that the flag and the controller's Roles both name just these namespaces.
func (a allowlist) check(t require.TestingT, manifest *chart.Manifest, listed ...string) {
	var granted []string
	for _, g := range grantsOn(t, manifest, a.resource) {
		if len(g.ResourceNames) == 0 {
			require.Equal(t, manifest.Controller().Spec.ServiceAccountName, g.account, "only the controller may reach %s", a.resource)
			granted = append(granted, g.namespace)
		}
	}
	slices.Sort(granted)
	flagged := a.parsed(controllerOptions(t, manifest))
	require.True(t, slices.Equal(flagged, granted), "--%s names %q, but Roles reach %s in %q", a.flag, flagged, a.resource, granted)

	if want := slices.Compact(slices.Sorted(slices.Values(slices.Concat(listed, a.always)))); len(want) > 0 {
		require.Contains(t, manifest.Controller().Spec.Containers[0].Args, "--"+a.flag+"="+strings.Join(want, ","))
	} else {
		require.Empty(t, flagged)
	}
}

func TestFlagAndRolesAgreeOnAnyList(t *testing.T) {
	name := rapid.OneOf(
		rapid.StringMatching(`[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?`),
		rapid.SampledFrom([]string{release.Namespace, "default", "123", "no", "1e3", "007", "null", "0x1f", "2001-01-01"}),
	)
	forEachAllowlist(t, func(t *testing.T, list allowlist) {
		source := sourceChart(t)
		rapid.Check(t, func(t *rapid.T) {
			names := rapid.SliceOfN(name, 0, 6).Draw(t, "names")
			// The CRDs take most of a render's time, and have no part in this.
			manifest, err := source.Render(release, list.file(t, names...)+"\ncrds: {install: false}")
			require.NoError(t, err)
			list.check(t, manifest, names...)
		})
	})
}

func TestFlagAndRolesAgreeOnOrdinaryFiles(t *testing.T) {
	forEachAllowlist(t, func(t *testing.T, list allowlist) {
		for file, want := range map[string][]string{
			"%s: null":                        nil,
			"%s: []":                          nil,
			"%s: [b, ops, a, b]":              {"a", "b", "ops"},
			"\ufeff%s:\r\n  - b\r\n  - a\r\n": {"a", "b"},
			`%s: ["123", "no", "1e3", "007"]`: {"123", "no", "1e3", "007"},
			`%s: [123, "123", 123456789012]`:  {"123", "123456789012"},
		} {
			list.check(t, render(t, chart.ValuesFile(fmt.Sprintf(file, list.value))), want...)
		}

		manifest := render(t, chart.Set(list.value+"={123,1000,7,no,1e3,007}"))
		list.check(t, manifest, "123", "1000", "7", "no", "1e3", "007")
	})
}

func TestNamesThatYAMLMayHaveChangedMustBeQuoted(t *testing.T) {
	forEachAllowlist(t, func(t *testing.T, list allowlist) {
		for _, name := range []string{"no", "on", "1e3", "007", "0123", "12345678901234567891"} {
			_, err := sourceChart(t).Render(release, chart.ValuesFile(list.value+": ["+name+"]"))
			assert.ErrorContains(t, err, list.value, name)
			assert.ErrorContains(t, err, "in quotes", name)
		}
	})
}

func TestSchemaHelmAndControllerAgreeOnNames(t *testing.T) {
	forEachAllowlist(t, func(t *testing.T, list allowlist) {
		for name, valid := range map[string]bool{
			"a": true, "0": true, "team-a": true, "a--b": true, "1e3": true, strings.Repeat("a", 63): true,
			"": false, "Team": false, "-a": false, "a-": false, "a.b": false, "a_b": false, "a,b": false, "*": false,
			" a": false, " a ": false, "a\n": false, "é": false, strings.Repeat("a", 64): false,
		} {
			_, helmErr := sourceChart(t).Render(release, list.file(t, name))
			assert.Equal(t, valid, helmErr == nil, "Helm, on %q: %v", name, helmErr)
			assert.Equal(t, valid, checkSchema(t, list.file(t, name)) == nil, "the schema, on %q", name)
			assert.Equal(t, valid, options.CheckNamespace(name) == nil, "the controller, on %q", name)
		}
	})
}

func TestExtraArgsCannotAllowANamespace(t *testing.T) {
	forEachAllowlist(t, func(t *testing.T, list allowlist) {
		for _, args := range [][]string{
			{"--" + list.flag + "=a"}, {"-" + list.flag + "=a"}, {"--v=1", "--" + list.flag, "a"},
			{"-" + list.flag, "a"}, {"--" + list.flag + " a"}, {"--" + strings.ReplaceAll(list.flag, "-", "_") + "="},
		} {
			extra := chart.Component{ExtraArgs: args}
			for _, values := range []chart.Values{{Controller: extra}, {Daemon: extra}} {
				_, err := sourceChart(t).Render(release, values)
				assert.ErrorContains(t, err, "use the value "+list.value, args)
			}
		}
	})
}

func teams(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("team-", i)
	}
	return names
}

func TestSchemaHelmAndControllerAgreeOnTheLimit(t *testing.T) {
	const limit = 2000
	forEachAllowlist(t, func(t *testing.T, list allowlist) {
		list.check(t, render(t, list.file(t, teams(limit)...)), teams(limit)...)

		tooMany := list.file(t, teams(limit+1)...)
		assert.Error(t, checkSchema(t, tooMany))
		_, err := sourceChart(t).Render(release, tooMany)
		for _, part := range []string{list.value, "2,?001", "2,?000"} {
			assert.Regexp(t, part, err)
		}
	})
}
