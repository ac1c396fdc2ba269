package inspect

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/hack/chart"
)

func TestAPlainBuildHasTheChartsVersion(t *testing.T) {
	source, err := chart.LoadSource()
	require.NoError(t, err)
	assert.Equal(t, source.Version, Version)
}
