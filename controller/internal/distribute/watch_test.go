package distribute

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"bootlace/controller/api/proxy"
)

// fakeAPI answers in memory, so that synctest's clock can run. Like the real one,
// it never ends a watch because its answers change. It also records a watch's reports.
type fakeAPI struct {
	mu       sync.Mutex
	code     int
	body     string
	reports  []string
	requests atomic.Int64
}

func newFakeAPI(t *testing.T) (*fakeAPI, env) {
	api := &fakeAPI{}
	client, err := kubernetes.NewForConfigAndClient(&rest.Config{Host: "https://api.invalid"}, &http.Client{Transport: api})
	require.NoError(t, err)
	return api, env{api: client}
}

func (a *fakeAPI) RoundTrip(request *http.Request) (*http.Response, error) {
	a.requests.Add(1)
	a.mu.Lock()
	defer a.mu.Unlock()
	response := &http.Response{StatusCode: a.code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(a.body))}
	if a.code == http.StatusOK && request.URL.Query().Has("watch") {
		events, sender := io.Pipe()
		go func() { <-request.Context().Done(); _ = sender.Close() }()
		response.Body = events
	}
	if a.code == http.StatusOK && request.URL.Path == openShiftAPI {
		response.Body = io.NopCloser(strings.NewReader(`{"apiVersion":"v1","kind":"APIResourceList","resources":[{"name":"proxies"}]}`))
	}
	return response, nil
}

func (a *fakeAPI) answer(code int, body string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.code, a.body = code, body
}

func (a *fakeAPI) record(seen *object, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case err != nil:
		a.reports = append(a.reports, DescribeError(err))
	case seen == nil:
		a.reports = append(a.reports, "absent")
	default:
		a.reports = append(a.reports, string(seen.files[proxy.NoProxyKey]))
	}
}

// reportsWithin waits, and returns what has been reported since its last call.
func (a *fakeAPI) reportsWithin(duration time.Duration) (reports []string) {
	time.Sleep(duration)
	a.mu.Lock()
	defer a.mu.Unlock()
	reports, a.reports = a.reports, nil
	return reports
}

const configMapList = `{"apiVersion":"v1","kind":"ConfigMapList","items":[{"metadata":{"resourceVersion":"7"},"data":{"NO_PROXY":".svc"}}]}`

func TestAWatchNoticesALostRoleAtItsNextRecheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, e := newFakeAPI(t)
		api.answer(http.StatusOK, configMapList)
		go watch(t.Context(), logr.Discard(), e.store(configMapKind, "n", "c"), api.record)
		assert.Equal(t, []string{".svc"}, api.reportsWithin(time.Second))

		api.answer(http.StatusForbidden, "")
		assert.Empty(t, api.reportsWithin(28*time.Second))
		assert.Equal(t, []string{"the API server forbids it"}, api.reportsWithin(5*time.Second))
		assert.Empty(t, api.reportsWithin(time.Minute))

		api.answer(http.StatusOK, configMapList)
		assert.Equal(t, []string{".svc"}, api.reportsWithin(6*time.Second))
		assert.Empty(t, api.reportsWithin(5*time.Minute), "a recheck that finds no change")
	})
}

func TestAWatchReportsOnlyAnOutageThatLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, e := newFakeAPI(t)
		api.answer(http.StatusServiceUnavailable, "")
		go watch(t.Context(), logr.Discard(), e.store(configMapKind, "n", "c"), api.record)
		assert.Empty(t, api.reportsWithin(2*time.Second))
		assert.Equal(t, []string{"the API server answers 503 ServiceUnavailable"}, api.reportsWithin(time.Minute))
	})
}

func TestAClusterWithoutOpenShiftsAPIIsAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, e := newFakeAPI(t)
		api.answer(http.StatusNotFound, "")
		cluster := &openShift{api: e.api.CoreV1().RESTClient()}
		go watch(t.Context(), logr.Discard(), cluster, api.record)
		assert.Equal(t, []string{"absent"}, api.reportsWithin(time.Second))

		api.answer(http.StatusServiceUnavailable, "")
		assert.Empty(t, api.reportsWithin(5*time.Minute), "an outage, with the API known to be absent")

		api.answer(http.StatusOK, `{"apiVersion":"config.openshift.io/v1","kind":"ProxyList","items":[
			{"apiVersion":"config.openshift.io/v1","kind":"Proxy","metadata":{"resourceVersion":"7"},"status":{"noProxy":".svc"}}]}`)
		assert.Equal(t, []string{".svc"}, api.reportsWithin(31*time.Second))
	})
}
