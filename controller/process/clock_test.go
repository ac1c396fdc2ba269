package process

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// server's clock is ahead of ours, and its responses take delay to arrive.
type server struct {
	ahead, delay time.Duration
	undated      bool
}

func (s server) RoundTrip(*http.Request) (*http.Response, error) {
	header := http.Header{}
	if !s.undated {
		header.Set("Date", time.Now().Add(s.ahead).UTC().Format(http.TimeFormat))
	}
	time.Sleep(s.delay)
	return &http.Response{Header: header, Body: http.NoBody}, nil
}

func TestClockFollowsTheAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock Clock
		skewAfter := func(s server) time.Duration {
			response, err := clock.Listen(s).RoundTrip(&http.Request{})
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			return clock.Skew()
		}
		assert.Zero(t, (*Clock)(nil).Skew())
		assert.Zero(t, skewAfter(server{undated: true}))
		assert.Zero(t, skewAfter(server{delay: time.Minute}), "a slow response is no skew")

		for _, ahead := range []time.Duration{31 * time.Minute, -31 * time.Minute, 0} {
			skew := skewAfter(server{ahead: ahead})
			assert.WithinDuration(t, time.Now().Add(ahead), clock.Now(), time.Second)
			assert.Equal(t, time.Now(), clock.ToLocal(clock.Now()))
			assert.Zero(t, clock.FromLocal(time.Time{}))
			for i := range 20 {
				assert.Equal(t, skew, skewAfter(server{ahead: ahead, delay: time.Duration(i) * 330 * time.Millisecond}), "it is steady")
			}
			time.Sleep(time.Hour)
			assert.Equal(t, skew, skewAfter(server{undated: true}))
		}
	})
}
