package process

import (
	"net/http"
	"sync"
	"time"
)

// tolerance is more than the error of a Date header, which has whole seconds. Skew
// ignores any smaller change, so that times derived from it stay as they are.
const tolerance = 2 * time.Second

// Clock tells the API server's time, which the controller and every host can agree on
// whatever their own clocks say. Until a response has come, or if it is nil, it is this machine's.
type Clock struct {
	mu sync.Mutex
	// date was the API server's time at heard, whose monotonic reading outlasts a step of this machine's clock.
	date, heard time.Time
	skew        time.Duration
}

// Listen returns a transport that sets the clock by each response.
func (c *Clock) Listen(next http.RoundTripper) http.RoundTripper { return listener{c, next} }

// Now returns the API server's time.
func (c *Clock) Now() time.Time { return c.FromLocal(time.Now()) }

// FromLocal converts a time on this machine's clock. The zero time stays zero.
func (c *Clock) FromLocal(t time.Time) time.Time { return shift(t, -c.Skew()) }

// ToLocal is the reverse.
func (c *Clock) ToLocal(t time.Time) time.Time { return shift(t, c.Skew()) }

func shift(t time.Time, by time.Duration) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(by)
}

// Skew returns how far this machine's clock is ahead of the API server's.
func (c *Clock) Skew() time.Duration {
	if c == nil {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.date.IsZero() {
		return 0
	}
	now := time.Now()
	if skew := now.Sub(c.date.Add(now.Sub(c.heard))); (skew - c.skew).Abs() > tolerance {
		c.skew = skew.Round(time.Second)
	}
	return c.skew
}

type listener struct {
	clock *Clock
	next  http.RoundTripper
}

func (l listener) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := l.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		l.clock.set(date, sent, time.Now())
	}
	return response, nil
}

// set takes a date that was written at some moment between sent and heard. A slow
// response thus says little, and moves the clock only if it proves it wrong.
func (c *Clock) set(date, sent, heard time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	expected := heard.Round(0)
	if !c.date.IsZero() {
		expected = c.date.Add(heard.Sub(c.heard))
	}
	lead := expected.Sub(date)
	possible := min(max(lead, 0), time.Second+heard.Sub(sent))
	if (lead - possible).Abs() > tolerance {
		possible = time.Second / 2
	}
	c.date, c.heard = date.Add(possible), heard
}

// WrappedRoundTripper lets client-go reach the connections below, to close them.
func (l listener) WrappedRoundTripper() http.RoundTripper { return l.next }
