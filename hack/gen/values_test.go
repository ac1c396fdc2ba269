package gen

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryValueNeedsADescriptionAndAType(t *testing.T) {
	types := map[string]json.RawMessage{"text": json.RawMessage("{}")}
	for _, comment := range []string{"", "# Only words.", "# +type=text", "# Words.\n  # +type=txet"} {
		_, err := parseValues([]byte("group:\n  "+comment+"\n  key: a\n"), types)
		assert.ErrorContains(t, err, "group.key needs a comment", comment)
	}

	values, err := parseValues([]byte("group:\n  # This |\n  # that.\n  # +type=text\n  key: a\n"), types)
	require.NoError(t, err)
	assert.Equal(t, "| `group.key` | `\"a\"` | This \\| that. |\n", referenceRows(values))
}
