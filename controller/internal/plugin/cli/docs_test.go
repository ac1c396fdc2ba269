package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// The page's other tables are generated.
func TestTheManualHasThePermissionsOfEveryCommand(t *testing.T) {
	content, err := os.ReadFile("../../../../docs/reference/commands.md")
	require.NoError(t, err)
	_, permissions, _ := strings.Cut(string(content), "\n## Permissions\n")
	for _, command := range NewCommand(genericiooptions.NewTestIOStreamsDiscard()).Commands() {
		assert.Regexp(t, "(?m)^\\| [^|]*`"+command.Name()+"`", permissions)
	}
}
