package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestTheManualHasEveryCommandWithItsFlagsAndPermissions(t *testing.T) {
	content, err := os.ReadFile("../../../../docs/plugin.md")
	require.NoError(t, err)
	manual, permissions, found := strings.Cut(strings.ReplaceAll(string(content), `\|`, "|"), "\n## Permissions\n")
	require.True(t, found)

	flagName := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)`)
	var names, described []string
	for _, match := range regexp.MustCompile("`kubectl bootlace (\\w+)").FindAllStringSubmatch(manual, -1) {
		described = append(described, match[1])
	}
	for _, command := range NewCommand(genericiooptions.NewTestIOStreamsDiscard()).Commands() {
		names = append(names, command.Name())
		assert.Positive(t, strings.Count(strings.ReplaceAll(manual, `\|`, "|"), "`kubectl bootlace "+command.Use+"`"), "docs/plugin.md lacks the command %q", command.Use)
		assert.Regexp(t, "(?m)^\\| [^|]*`"+command.Name()+"`", permissions)
		for _, flag := range flagName.FindAllStringSubmatch(command.LocalFlags().FlagUsages(), -1) {
			assert.Positive(t, strings.Count(manual, "`"+flag[1]+"`"), "docs/plugin.md lacks %s of %s", flag[1], command.Name())
		}
	}
	require.NotEmpty(t, described)
	assert.Subset(t, names, described, "docs/plugin.md describes a command that does not exist")
}
