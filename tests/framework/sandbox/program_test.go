package sandbox

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestNoWriteGetsThroughAfterAKill(t *testing.T) {
	var received, answered atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { received.Add(1) }))
	defer api.Close()
	program := &Program{Log: &Log{Path: filepath.Join(t.TempDir(), "log")}}
	program.KillAfter(3)

	// These writers race each other, and ignore the end of their context.
	program.runOnce(t.Context(), &rest.Config{Host: api.URL}, func(ctx context.Context, config *rest.Config, killed func() bool) error {
		client, err := rest.HTTPClientFor(config)
		require.NoError(t, err)
		var writers sync.WaitGroup
		for range 20 {
			writers.Go(func() {
				if response, err := client.Post(api.URL, "", nil); err == nil {
					answered.Add(1)
					assert.NoError(t, response.Body.Close())
				}
			})
		}
		writers.Wait()
		assert.True(t, killed())
		assert.Error(t, ctx.Err())
		return nil
	})

	assert.EqualValues(t, 3, received.Load())
	assert.EqualValues(t, 2, answered.Load(), "the process must not learn of its last write")
	assert.Equal(t, 1, program.Kills())
}
