package integration

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// argoHealth runs the manual's script as Argo CD does: with the object in obj, and without the string library.
func argoHealth(t *testing.T, pool *unstructured.Unstructured) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/tasks/gitops.md")
	require.NoError(t, err)
	var settings map[string]string
	require.NoError(t, yaml.Unmarshal(regexp.MustCompile("(?s)```yaml\n(resource.customizations.*?)```").FindSubmatch(page)[1], &settings))

	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	lua.OpenBase(state)
	state.SetGlobal("obj", toLua(state, pool.Object))
	require.NoError(t, state.DoString(settings["resource.customizations.health.node.bootc.dev_BootcNodePool"]))
	return state.GetField(state.Get(-1), "status").String()
}

func toLua(state *lua.LState, value jsonValue) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case map[string]jsonValue:
		for key, member := range value {
			table.RawSetString(key, toLua(state, member))
		}
	case []jsonValue:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	default:
		return lua.LNil
	}
	return table
}

func TestArgoCDWaitsForAPoolThatNoControllerHasSeen(t *testing.T) {
	for _, status := range []string{``, `, "status": {"observedGeneration": -1}`} {
		var pool unstructured.Unstructured
		require.NoError(t, pool.UnmarshalJSON([]byte(`{"kind": "BootcNodePool", "metadata": {"generation": 1}`+status+`}`)))
		assert.Equal(t, "Progressing", argoHealth(t, &pool))
	}
}
