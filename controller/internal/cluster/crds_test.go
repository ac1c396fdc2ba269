package cluster

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"bootlace/tests/framework/apiserver"
)

var server apiserver.Server

func TestMain(m *testing.M) { os.Exit(server.Run(m)) }

func TestOnlyCRDsWithEveryFieldAreAccepted(t *testing.T) {
	const path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	api := server.Tenant(t, "secrets", "unused").Admin.Discovery().RESTClient()
	assert.ErrorContains(t, CheckCRDs(t.Context(), api), "bootcnodepools.node.bootc.dev is not installed. Update the CRDs")

	for _, plural := range []string{"bootcnodepools", "bootcnodes"} {
		text, err := os.ReadFile("../../../config/crd/node.bootc.dev_" + plural + ".yaml")
		require.NoError(t, err)
		text, err = yaml.YAMLToJSON(text)
		require.NoError(t, err)
		require.NoError(t, api.Post().AbsPath(path).Body(text).Do(t.Context()).Error())
	}
	assert.NoError(t, CheckCRDs(t.Context(), api))

	editSpec := func(operation, field string) {
		patch := `[{"op": "` + operation + `", "value": {"type": "string"},
			"path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/` + field + `"}]`
		require.NoError(t, api.Patch(types.JSONPatchType).AbsPath(path, "bootcnodes.node.bootc.dev").Body([]byte(patch)).Do(t.Context()).Error())
	}
	editSpec("add", "fromALaterRelease")
	assert.NoError(t, CheckCRDs(t.Context(), api))

	editSpec("remove", "permit/properties/boot/properties/softReboots")
	assert.ErrorContains(t, CheckCRDs(t.Context(), api), "it lacks the field .spec.permit.boot.softReboots. Update the CRDs")
}
