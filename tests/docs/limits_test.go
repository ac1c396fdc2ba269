package docs_test

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

var limitRow = regexp.MustCompile(`(?m)^\| (.+?) \| ([\d,]+)( KiB| MiB)? \|`)

// statedLimits returns the values in docs/reference/limits.md by the text of their first cell.
func statedLimits(t *testing.T) map[string]int {
	t.Helper()
	page, limits := read(t, root+"/docs/reference/limits.md"), map[string]int{}
	for _, row := range limitRow.FindAllStringSubmatch(page, -1) {
		value, err := strconv.Atoi(strings.ReplaceAll(row[2], ",", ""))
		require.NoError(t, err)
		limits[row[1]] = value << map[string]int{" KiB": 10, " MiB": 20}[row[3]]
	}
	require.Len(t, limits, strings.Count(page, "\n| ")-1, "each row but the header needs a value")
	return limits
}

// constantIn reads a constant from a package's source, since most are not exported.
func constantIn(t *testing.T, dir, name string) int {
	t.Helper()
	for _, path := range glob(t, dir+"/*.go") {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && spec.Names[0].Name == name {
				result, err := types.Eval(token.NewFileSet(), nil, token.NoPos, types.ExprString(spec.Values[0]))
				require.NoError(t, err, "%s should be made of literals", name)
				value, _ := constant.Int64Val(result.Value)
				return int(value)
			}
		}
	}
	require.Failf(t, "no such constant", "%s in %s", name, dir)
	return 0
}

// markerOn returns the MaxItems, MaxLength or Maximum of a field of the API.
func markerOn(t *testing.T, file, field string) int {
	t.Helper()
	marker := regexp.MustCompile(`validation:Max(?:Items|Length|imum)=(\d+)\n(?:\t//.*\n)*\t` + field + ` `)
	match := marker.FindStringSubmatch(read(t, root+"/controller/api/v1alpha1/"+file))
	require.NotNil(t, match, field)
	value, err := strconv.Atoi(match[1])
	require.NoError(t, err)
	return value
}

func TestTheStatedLimitsAreTheCodes(t *testing.T) {
	const api, internal = "controller/api/", "controller/internal/"
	assert.Equal(t, map[string]int{
		"Pools": constantIn(t, "controller/plan", "MaxPools"),
		"Nodes out of service at once, in all pools": constantIn(t, "controller/plan", "MaxSlots"),

		"Seconds in any field of a pool":             markerOn(t, "rollout.go", "RebootTimeoutSeconds"),
		"Changed logins that are tried for one edit": constantIn(t, internal+"registry", "maxLogins"),
		"Windows of a pool":                          markerOn(t, "rollout.go", "Windows"),
		"Freezes of a pool":                          markerOn(t, "rollout.go", "Freezes"),
		"Pools in `rollout.after`":                   markerOn(t, "rollout.go", "After"),
		"Hooks in `preDrain`":                        markerOn(t, "hooks.go", "PreDrain"),
		"Hooks in `postReboot`":                      markerOn(t, "hooks.go", "PostReboot"),
		"Hooks in `finally`":                         markerOn(t, "hooks.go", "Finally"),
		"Characters in `image.ref`":                  markerOn(t, "pool.go", "Ref"),

		"Namespaces in `pullSecretNamespaces`, and in `hookNamespaces`": constantIn(t, "controller/options", "maxNamespaces"),

		"A Docker config, as given or in canonical form":                         constantIn(t, api+"dockerconfig", "MaxSize"),
		"Bytes in a key of a Docker config":                                      constantIn(t, api+"dockerconfig", "maxKeyLength"),
		"A pool's pull Secret, or a source of the global one, in canonical form": constantIn(t, internal+"distribute", "maxEntrySize"),
		"All pools' pull Secrets together, with their names":                     corev1.MaxSecretSize,
		"Characters in a pull Secret's `<namespace>_<name>`":                     validation.DNS1123SubdomainMaxLength,
		"Keys with a wildcard in a source of the global pull secret":             constantIn(t, internal+"distribute", "maxWildcards"),
		"All `imagePullSecrets` together":                                        corev1.MaxSecretSize,
		"A CA bundle, as given or cleaned":                                       constantIn(t, api+"cabundle", "MaxSize"),

		"Characters in its registry and repository":              constantIn(t, internal+"registry", "maxRepositorySize"),
		"A manifest or index, or any other answer of a registry": constantIn(t, internal+"registry", "maxResponseSize"),
		"Signatures of one digest, in each format":               constantIn(t, internal+"registry", "maxSignatures"),
		"A signature":              constantIn(t, internal+"registry", "maxSignatureSize"),
		"Linux images in an index": constantIn(t, internal+"registry", "maxPlatforms"),

		"The output of bootc, or of another command on the host": constantIn(t, "daemon/internal/hostexec", "maxOutput"),
		"Its error text": constantIn(t, "daemon/internal/hostexec", "maxErrors"),
		"Characters of an error in a BootcNode's status":           constantIn(t, "daemon/internal/bootc", "maxMessage"),
		"Characters of an image's version in a BootcNode's status": constantIn(t, api+"v1alpha1", "MaxWord"),
	}, statedLimits(t))
}
