package bootc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
)

func document(status string) string {
	return `{"kind":"BootcHost","future":1,"status":{` + status + `}}`
}

func TestParseStatus(t *testing.T) {
	const image = `"image":{"image":{"image":"r.example/os@sha256:index"},"imageDigest":"sha256:arch","version":"2"}`
	deployment := v1alpha1.Deployment{Image: "r.example/os@sha256:index", ImageDigest: "sha256:arch", Version: "2"}
	locked := deployment
	locked.Locked = true

	for name, test := range map[string]struct {
		output  string
		want    decide.BootcStatus
		isBootc bool
	}{
		"no bootc host": {output: document(`"booted":null,"staged":null,"rollback":null,"type":null`)},
		"plain ostree":  {output: document(`"booted":{"image":null,"incompatible":false}`), want: decide.BootcStatus{Booted: &decide.BootcEntry{}}},
		"local changes": {
			output: document(`"booted":{"image":null,"incompatible":true},"type":null`),
			want:   decide.BootcStatus{Booted: &decide.BootcEntry{Incompatible: true}}, isBootc: true,
		},
		"after waiting for the lock": {
			output: "Waiting for {the} lock...\n" + document(`"booted":{`+image+`}`),
			want:   decide.BootcStatus{Booted: &decide.BootcEntry{Deployment: deployment}}, isBootc: true,
		},
		"every slot": {
			output: document(`"booted":{` + image + `},"rollback":{` + image + `},"rollbackQueued":true,` +
				`"staged":{` + image + `,"downloadOnly":true,"softRebootCapable":true}`),
			want: decide.BootcStatus{
				Booted: &decide.BootcEntry{Deployment: deployment}, Rollback: &decide.BootcEntry{Deployment: deployment}, RollbackQueued: true,
				Staged: &decide.BootcEntry{Deployment: locked, CanSoftReboot: true},
			},
			isBootc: true,
		},
		"from a local store": {
			output: document(`"booted":{"image":{"image":{"image":"localhost/os","transport":"containers-storage"}}}`),
			want:   decide.BootcStatus{Booted: &decide.BootcEntry{Deployment: v1alpha1.Deployment{Image: "localhost/os"}, Local: true}}, isBootc: true,
		},
		"composefs": {
			output: document(`"booted":{` + image + `,"composefs":{"verity":"abc"}},"type":null,"rollbackQueued":true`),
			want:   decide.BootcStatus{Booted: &decide.BootcEntry{Deployment: deployment, ComposefsVerity: "abc"}}, isBootc: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			status, err := ParseStatus([]byte(test.output))
			require.NoError(t, err)
			assert.Equal(t, test.want, status)
			assert.Equal(t, test.isBootc, status.IsBootc())
		})
	}
}

func TestParseSignature(t *testing.T) {
	for value, want := range map[string]decide.Signature{
		`null`: decide.SignatureDefault, `"insecure"`: decide.SignatureDefault, `"containerPolicy"`: decide.SignaturePolicy,
		`{"ostreeRemote":"fedora"}`: decide.SignatureOther, `"somethingNew"`: decide.SignatureOther,
	} {
		status, err := ParseStatus([]byte(document(`"booted":{"image":{"image":{"image":"os","signature":` + value + `}}}`)))
		require.NoError(t, err)
		assert.Equal(t, want, status.Booted.Signature, value)
	}
}

// Any of these, taken for a host without bootc, would have its stage forgotten.
func TestParseStatusRefusesWhatIsNoStatus(t *testing.T) {
	for _, output := range []string{"", "\n", "text", "{}", `{"kind":"BootcHost"}`, document("")[:30], document(`"booted":3`)} {
		_, err := ParseStatus([]byte(output))
		assert.Error(t, err, output)
	}
}

func TestParseBootcsOwnDocuments(t *testing.T) {
	dir := os.Getenv("BOOTC_DATA_DIR")
	if dir == "" {
		t.Skip("set BOOTC_DATA_DIR to a folder with the spec-* fixtures of bootc's source")
	}
	paths, err := filepath.Glob(filepath.Join(dir, "spec-*"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			asJSON, err := yaml.YAMLToJSON(text)
			require.NoError(t, err)
			status, err := ParseStatus(asJSON)
			require.NoError(t, err)

			var loose map[string]any
			require.NoError(t, yaml.Unmarshal(text, &loose))
			for slot, entry := range map[string]*decide.BootcEntry{"booted": status.Booted, "staged": status.Staged, "rollback": status.Rollback} {
				field := func(path string) any {
					value, _, _ := unstructured.NestedFieldNoCopy(loose, strings.Split("status."+slot+path, ".")...)
					return value
				}
				require.Equal(t, field("") == nil, entry == nil, slot)
				require.Equal(t, field(".image") == nil, entry.Reported() == nil, slot)
				if entry != nil {
					assert.Equal(t, field(".incompatible") == true, entry.Incompatible, slot)
					assert.Equal(t, field(".downloadOnly") == true, entry.Locked, slot)
				}
				if entry.Reported() != nil {
					assert.Equal(t, field(".image.image.image"), entry.Image, slot)
					assert.Equal(t, field(".image.imageDigest"), entry.ImageDigest, slot)
				}
			}
		})
	}
}
